"""`blahp-py serve`: keeps the archive current, and serves the portal and the metrics."""
