"""One small interface to Slurm, and the transports behind it."""
