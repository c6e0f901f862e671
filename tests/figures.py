"""What the tests of figures and reports share."""

import numpy as np
import pytest

ODD_TEXTS = ["<script>alert(1)</script>", "$x^$", "主成分", '"a" & </svg><!--', "_hidden", "{{ 7 * 7 }}"]


@pytest.fixture
def pyplot():
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


def clusters(n_rows=300, n_features=6, n_classes=3, seed=0):
    """Rows whose class is their number modulo `n_classes`."""
    rng, classes = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    return 6 * rng.standard_normal((n_classes, n_features))[classes] + rng.standard_normal(
        (n_rows, n_features)
    ), classes


def svd(X):
    """Scores, axes and variances, with each axis's largest entry positive."""
    centred = X - X.mean(axis=0)
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    return centred @ axes.T, axes, singular**2 / (len(X) - 1)
