"""Logs of transitions, as files or Python objects."""
