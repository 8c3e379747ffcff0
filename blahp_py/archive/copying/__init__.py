"""Fills the archive from its sources: each user's ledger, and the schedd's queue and history."""
