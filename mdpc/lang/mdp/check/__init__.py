"""Checks a syntax tree: resolves names, infers types, evaluates constants, and reports errors.

`checker.SpecChecker` is the entry point.
"""
