"""Helpers that know nothing of gated models."""
