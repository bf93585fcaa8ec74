"""Parametric MDPs: values and policies as rational functions of the parameters.

The ordinary compiler and graph analysis run on numbers that are rational functions. A sign oracle
answers each comparison at a sample point, and records the function that was compared. The run goes
the same way wherever no recorded function changes sign, so its result is proved on that whole
*cell* of the parameter space. Further runs cover the rest, as in a cylindrical decomposition.

Throughout, a `function` or closed form is a rational function, a rational or an infinity.
`closed_forms.py` is the entry point.
"""
