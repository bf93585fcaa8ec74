"""The occupancy measure of a policy: how often it is in each state, and takes each action."""
