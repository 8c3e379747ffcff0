"""The site's settings: built-in defaults, under blahpd's keys, under our own TOML files."""
