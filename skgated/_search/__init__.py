"""Successive halving over candidate settings, and a weighted average of the best."""
