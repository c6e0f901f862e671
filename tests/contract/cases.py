"""Parameters of which some are too costly for the default run."""

import pytest


def cases(names, *, slow):
    """`names` as parameters of a test, with those in `slow` marked so."""
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in names]
