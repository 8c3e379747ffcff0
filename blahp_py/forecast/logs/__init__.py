"""Reads a cluster's job log, in any of its forms, into a `History`."""
