"""The archive at the size of a large site. docs/archive.md has the figures and their method."""
