"""A PyMC model's log-density graph as vectorised machine code.

PyTensor's own backends take seconds to compile a block and call exp and log one cell at a time.
Here the same graph is flattened to scalar arithmetic (`trace`, `expression`) and handed to LLVM as
one fused loop over the cells (`kernels`), which takes a fraction of a second.
"""
