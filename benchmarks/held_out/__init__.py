"""RL code written without sight of the checks, on which their rates are measured.

Nothing here may be used to tune a check: a rate measured on the cases that it was tuned on says
nothing. The labels (converged or not, and which ids describe a bug) are model-labelled, and were
fixed before any verdict was seen.
"""
