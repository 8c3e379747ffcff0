"""A job's life, as pure functions. Nothing here has I/O, a clock or asyncio."""
