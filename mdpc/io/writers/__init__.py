"""Text formats that list an explored model state by state."""
