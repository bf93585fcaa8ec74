"""The `.mdp` spec language."""
