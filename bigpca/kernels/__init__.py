"""Arithmetic on blocks of rows. Kernels start no threads, and release the GIL."""
