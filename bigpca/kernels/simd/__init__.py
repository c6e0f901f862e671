"""Register-tile kernels, generated as LLVM IR and compiled for the CPU at hand. See docs/kernels.md.

kernel                           the `Kernel` itself
accumulator, weights, projector  Python that owns the buffers and calls the native code
scatter, project                 the two main native programs
read, pack, tile, winograd       their steps
recipe, targets                  what a program is specialised for
vectors, jit                     typed values over the IR builder, and the compiler
"""
