"""How many jobs one broken node swallows, behind blahpd and behind us."""
