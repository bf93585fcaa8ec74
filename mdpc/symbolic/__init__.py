"""Values as formulas in the parameters.

The ordinary compiler and the ordinary analysis of loops run on numbers that are formulas. Each
comparison is answered at one place, by a *probe*, which notes the formula that was compared. The
run would go the same way wherever none of those changes sign, so its result is proved on that
whole *cell*; further runs cover the rest.
"""
