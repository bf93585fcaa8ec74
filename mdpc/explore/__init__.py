"""From a Program to a Model, by breadth-first search of the reachable states.

`build` is the entry. `blocks` lowers the program once, and `emitters` chooses what runs it:
`interpreter`, in exact arithmetic, or `llvm`, in native floats. Both number states, choices and
branches in the same order, so Python can replay any state that native code has expanded.
"""
