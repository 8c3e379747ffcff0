"""Jobs through the real gridmanager while faults strike. docs/soak.md gives the method and the definitions."""
