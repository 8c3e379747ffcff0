"""Who may read and who may change: roles, the settings that give them, and tokens."""
