"""Constrained MDPs (Altman, 1999): the best policy whose expected totals meet the requirements.

`solve` and `frontier` are the ways in. `scalarization` solves for a weighted sum of the reward and
the measures, `column_generation` mixes the policies that this finds, and `markov_policy` turns the
mixture into one random policy.
"""
