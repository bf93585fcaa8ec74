"""Kernels compiled by numba, their object cache, and threads."""
