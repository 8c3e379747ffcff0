"""The real gateway over ports in memory, with virtual time and one seed. docs/simulator.md describes it."""
