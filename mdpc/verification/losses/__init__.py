"""Checks of losses, densities and projections: formulas with a known value and gradient."""
