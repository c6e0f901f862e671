"""Register-tile kernels, generated as LLVM IR and compiled for the CPU at hand. See docs/kernels.md.

kernel                                     the `Kernel` itself
accumulator, weights, projector            Python that owns the buffers and calls the two main programs
scatter, project                           those programs
read, pack, tile, winograd, settle         their steps
scatter_product, thin_product              the scatter matrix times many columns, and times a few
column_stats, line_stats, filling          the features' means and spreads, and missing values
sparse_{scatter,counts,product,columns}    CSR rows
genotypes                                  the arithmetic of the step `Binomial`
tridiagonal                                eigenpairs, for the direct eigensolver
recipe, targets                            what a program is specialised for
vectors, jit, stored_code                  typed values over the IR builder, the compiler, and its cache
"""
