"""The GAHP protocol: lines in, requests out, results queued. Only `shell` touches a pipe."""
