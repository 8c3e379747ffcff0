"""Carries out what the node guard in `backfill` decides."""
