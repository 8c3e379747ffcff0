"""Finds out why jobs wait, from the schedd, the routes and Slurm. `why`, `trace` and `downtime` use it."""
