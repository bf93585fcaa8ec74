"""Whole agents, trained on probe environments."""
