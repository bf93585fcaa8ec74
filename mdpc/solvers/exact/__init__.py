"""Solvers in fractions, or in any other field, and the bisimulation that shortens their work."""
