"""Holds this gateway's part of the archive against what Slurm and the schedd say now."""
