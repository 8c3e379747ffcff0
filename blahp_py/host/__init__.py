"""What this process needs of its host: its account, its installed files, and its libraries' quirks."""
