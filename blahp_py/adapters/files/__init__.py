"""An attempt's files, where the gateway and the batch script meet."""
