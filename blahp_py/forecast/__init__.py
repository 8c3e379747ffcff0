"""What backfill would gain, from a cluster's past jobs. docs/forecast.md has the model."""
