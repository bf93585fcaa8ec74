"""Checks PRISM properties: PCTL with rewards (Baier and Katoen, chapter 10), and `multi`.

There is no solver here. `reductions` turns each operator into an MDP for `mdpc.solvers`,
`evaluation` computes the expressions around the operators, and `checker` joins the two.
"""
