"""What the commands that query the archive share."""
