"""`bigpca report` on 10M x 64 rows, from a cold start: under 30 s and 1 GB, in a page of under 10 MB."""

import pytest

from benchmarks.data import make_data, write_repeated
from benchmarks.processes import command, script
from tests.processes import linux_only

pytest.importorskip("matplotlib")
pytest.importorskip("plotly")

BY_HAND = """
    import numpy
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA
    scores = PCA(2, svd_solver="covariance_eigh").fit_transform(numpy.load(sys.argv[1]))
    figure = Figure()
    figure.add_subplot().hist2d(*scores.T, bins=400)
    figure.savefig(sys.argv[2])
"""


@linux_only
def test_report(race, size, path):
    """The rival draws only the density picture."""
    write_repeated(path, make_data(size.rows(1_000_000), 64), copies=10)
    page, rival = path.with_name("report.html"), script(BY_HAND, path, path.with_name("density.png"))
    ours = command("report", path, "-o", page, "--no-progress")
    results = race(ours, {"scikit-learn PCA, hist2d": rival}, rounds=size.pick(tiny=1, quick=1, full=3))
    race.note(page_MB=page.stat().st_size / 1e6)
    assert results["bigpca"].peak_MB < 1000
    assert page.stat().st_size < 10e6
