"""Puts the gateway into a home on a login node, where HTCondor's remote_gahp looks for blahpd."""
