"""The layouts of an agent's table or policy. Each is read into the same `Entries`."""
