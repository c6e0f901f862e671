"""Tests of the GPU backend. Without a GPU they run on the CuPy double in `double`."""
