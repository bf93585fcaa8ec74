"""Text formats, each parsed, checked and lowered to a Program."""
