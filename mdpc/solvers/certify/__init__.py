"""Proves lower and upper bounds around approximate values, rounding included.

Every numeric result rests on this package and on the error model of `float_model`. `bounds` has the
proof for an infinite horizon, `residuals` checks its inequalities, `backups` covers Q and finite
horizons, and `average_reward` the gain and the bias.
"""
