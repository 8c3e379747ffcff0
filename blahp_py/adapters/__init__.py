"""The gateway's ports on a real host: its files, its schedd, its configuration and its clock."""
