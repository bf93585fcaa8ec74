"""A user's own data: constants from files and arrays, and transition tables as models."""
