"""Exploration in native code, in floating point."""
