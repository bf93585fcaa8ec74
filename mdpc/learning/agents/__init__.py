"""Reference agents: tabular ones as kernels, and deep ones in PyTorch."""
