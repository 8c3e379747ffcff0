"""One user's record of attempts and events, in SQLite on a local disk. docs/formats.md describes it."""
