"""Exploration in native code, in floats with error bounds.

`emitter` compiles a program's blocks to one LLVM function, `kernels` calls it in a breadth-first
search, and `search` drives them from Python.
"""
