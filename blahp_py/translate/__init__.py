"""Submit ad -> job request -> directives -> batch script. Nothing here asks Slurm or a clock."""
