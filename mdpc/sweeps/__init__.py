"""Many solves of one spec, over values of its parameters and constants."""
