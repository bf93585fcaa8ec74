"""From a Model to a Solution.

`solve` picks the solver of the model's objective: `finite_horizon`, `infinite_horizon` (after
`total_reward`, if there is no discount) or `average_reward`. Those are built from four packages:

- `graph`: SCCs, end components and reachability, with no arithmetic.
- `guess`: fast approximation in floats, none of which is trusted.
- `certify`: proves lower and upper bounds around a guess, rounding included.
- `exact`: policy iteration, state elimination and bisimulation in fractions.

Notation: r is the reward of a choice (an action in a state), P its transition probabilities, γ the
discount, V the value, g the gain and h the bias. "The end" is the successor that ends an episode,
and is worth 0. A policy is proper if it surely reaches the end or a terminal state. As an array, a
policy holds one choice for each state, and -1 for a terminal one. Everything is maximised.
"""
