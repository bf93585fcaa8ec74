"""The PRISM language and its properties."""
