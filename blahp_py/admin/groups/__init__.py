"""Carries the tree of groups into its file, the JobRouter and Slurm. `shares` and `doctor` use it."""
