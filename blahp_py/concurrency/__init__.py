"""Threads, background tasks and batches, for one asyncio loop that must never block."""
