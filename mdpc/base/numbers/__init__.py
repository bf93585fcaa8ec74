"""The kinds of number: rationals, real balls and rational functions of parameters."""
