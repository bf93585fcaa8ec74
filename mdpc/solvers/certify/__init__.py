"""Proves lower and upper bounds around approximate values, rounding included."""
