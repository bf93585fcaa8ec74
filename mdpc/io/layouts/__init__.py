"""The forms that an agent's table or policy comes in, each read into the same list of entries."""
