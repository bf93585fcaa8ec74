"""Specs with real variables: their simulation, and the linear-quadratic regulator."""
