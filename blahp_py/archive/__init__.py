"""The site's record: every user's ledger and the schedd's jobs, in SQLite or PostgreSQL. See docs/archive.md."""
