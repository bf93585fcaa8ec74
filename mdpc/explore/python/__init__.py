"""Exploration in Python, in exact arithmetic."""
