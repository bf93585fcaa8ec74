"""Partially observable models: the best policy that sees only its actions and observations."""
