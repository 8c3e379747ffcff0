"""The `blahp-py` command line: a file for each command. The GAHP imports none of it."""
