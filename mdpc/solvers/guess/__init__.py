"""Numerical methods that approximate the values. Nothing here is trusted."""
