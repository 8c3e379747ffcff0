"""The chain from a job to its batch script, followed with no daemon: a file for each link."""
