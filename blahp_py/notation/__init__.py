"""How times, lists of words and rows are written, on the command line and in the portal alike."""
