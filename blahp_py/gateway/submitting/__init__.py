"""Gets a job into Slurm exactly once."""
