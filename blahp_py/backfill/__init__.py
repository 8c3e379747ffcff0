"""The policies that let a gateway run unattended. Their cores are pure, and `gateway` carries out what they decide."""
