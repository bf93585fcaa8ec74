"""Numerical methods that approximate the values. A fault here costs time, but never a wrong bound.

`guesser` chooses between `modified_policy_iteration` and topological `value_iteration`.
"""
