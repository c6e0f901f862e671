"""`python -m bigpca`, for where the `bigpca` script is not on the path."""

from bigpca.cli import main

if __name__ == "__main__":
    main(prog_name="bigpca")
