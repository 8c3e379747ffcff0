"""Does what `job` decides. It reaches the world only through `ports`."""
