"""Finds out why jobs wait, from the schedd, the routes and Slurm. `why`, `trace` and the metrics use it."""
