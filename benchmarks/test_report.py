"""`bigpca report` on 10M x 64 rows, from a cold start: under 30 s and 1 GB, in a page of under 10 MB."""

import pytest

from benchmarks.data import make_data, write_repeated
from tests.processes import PEAK_MB, linux_only, output_of

pytest.importorskip("matplotlib")

OURS = f"""
    import sys
    from bigpca.cli import main
    main(["report", sys.argv[1], "-o", sys.argv[2], "--no-progress"], standalone_mode=False)
    print({PEAK_MB})
"""
BY_HAND = f"""
    import sys, numpy
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA
    scores = PCA(2, svd_solver="covariance_eigh").fit_transform(numpy.load(sys.argv[1]))
    figure = Figure()
    figure.add_subplot().hist2d(*scores.T, bins=400)
    figure.savefig(sys.argv[2])
    print({PEAK_MB})
"""


@linux_only
def test_report(race, size, tmp_path):
    """The rival draws only the density picture."""
    rows, page, peaks = tmp_path / "rows.npy", tmp_path / "report.html", {}
    write_repeated(rows, make_data(size.rows(1_000_000), 64), copies=10)

    def run(name, code, output):
        return lambda: peaks.update({name: float(output_of(code, rows, output).split()[-1])})

    rival = {"scikit-learn PCA, hist2d": run("rival_MB", BY_HAND, tmp_path / "density.png")}
    race(run("peak_MB", OURS, page), rival, rounds=size.pick(tiny=1, quick=1, full=3))
    rows.unlink()
    race.note(**peaks, page_MB=page.stat().st_size / 1e6)
    assert peaks["peak_MB"] < 1000
    assert page.stat().st_size < 10e6
