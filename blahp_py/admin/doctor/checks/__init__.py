"""The checks of `blahp-py doctor`. Each is a generator over a Survey, and yields nothing if all is well."""
