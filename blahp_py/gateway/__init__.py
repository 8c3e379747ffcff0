"""A job's life: submitted once, followed by one poller, and told truly at its end."""
