"""Entropy-regularised MDPs, in which each step also pays α times the entropy of the policy.

The optimal values solve the soft Bellman equation V = α log Σ exp(Q/α), and the optimal policy is
the softmax π = exp((Q - V)/α) (Rust, 1987; Geist, Scherrer and Pietquin, 2019). `backups` has the
operator with its rounding errors, `newton` finds and proves its fixed point, and `solve` makes the
solutions.
"""
