"""The page that the tests of both browsers open."""

from types import SimpleNamespace

import numpy as np
import pytest

import bigpca
from tests.figures import ODD_TEXTS, clusters, svd

FEATURES = ["=SUM(1,2)", "<b>bold</b> &amp;", "主成分", '"a"</script><!--', "%{x} $y^$", "-2+3;@cmd"]
COLOR = "<img src=x>类"


@pytest.fixture(scope="session")
def odd_report(tmp_path_factory):
    """Every name and label in it would do harm if it were taken for markup or a formula."""
    pd = pytest.importorskip("pandas")
    for library in ("jinja2", "plotly", "pyarrow"):
        pytest.importorskip(library)
    X, classes = clusters(120, n_classes=6)
    X[17] = 2 * X[17] + 9
    names = [f"=<i>Zoë</i> {row:03}" for row in range(120)]
    labels = {"name": names, COLOR: np.array(ODD_TEXTS)[classes], "day": pd.date_range("2020-01-01", periods=120)}
    path = tmp_path_factory.mktemp("report") / "report.html"
    bigpca.plot.report(pd.DataFrame(X, columns=FEATURES).assign(**labels), path, COLOR, tsne=True)
    scores, components, variances = svd(X)
    return SimpleNamespace(
        url=path.as_uri(), names=names, scores=scores, variances=variances, loadings=components.T * variances**0.5
    )
