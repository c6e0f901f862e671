"""One command that checks and times a GPU: `python -m benchmarks.gpu`."""
