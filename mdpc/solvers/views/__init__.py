"""A solution as text, data and plots."""
