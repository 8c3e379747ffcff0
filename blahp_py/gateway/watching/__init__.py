"""Follows live jobs, at a bounded cost to Slurm."""
