"""What backfill gains and what it costs the cluster's owners. docs/worth.md has the method."""
