"""Ends jobs that must go, and tells truly how each has ended."""
