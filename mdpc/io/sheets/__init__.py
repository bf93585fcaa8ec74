"""Rows and columns of cells, from delimited text, JSON and NumPy files as people save them."""
