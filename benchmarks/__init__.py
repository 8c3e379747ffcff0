"""Measurements that take too long, or need too quiet a machine, to be tests."""
