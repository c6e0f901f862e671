"""What each figure draws, read back from its artists."""

from itertools import combinations

import numpy as np
import pytest

import bigpca
from tests.figures import ODD_TEXTS, clusters, pyplot, svd  # noqa: F401
from tests.processes import output_of

pytestmark = pytest.mark.usefixtures("pyplot")
X, CLASSES = clusters()
SCORES, AXES, VARIANCES = svd(X)
RATIOS = VARIANCES / VARIANCES.sum()


@pytest.fixture
def pca():
    return bigpca.PCA().fit(X)


def title(ax):
    return ax.get_title("left")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_classes_drawn(ax, classes):
    """Each class has a collection of its own, in the colour of its entry in the legend."""
    from matplotlib.colors import to_hex

    drawn = {to_hex(dots.get_facecolors()[0]): dots.get_offsets() for dots in ax.collections}
    assert len(drawn) == len(set(classes))
    for name, handle in zip(legend(ax), ax.get_legend().legend_handles, strict=True):
        ours, theirs = np.asarray(drawn[handle.get_color()]), SCORES[np.asarray(classes) == name, :2]
        np.testing.assert_allclose(ours[ours[:, 0].argsort()], theirs[theirs[:, 0].argsort()], atol=1e-9)


@pytest.mark.parametrize("share", [0.5, 0.8, 0.99])
def test_scree(pca, share, pyplot):  # noqa: F811
    ax = pyplot.subplot()
    assert bigpca.plot.scree(pca, share=share, ax=ax) is ax
    cut = bigpca.PCA(share).fit(X).n_components_
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], RATIOS)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), RATIOS.cumsum())
    assert list(ax.lines[-1].get_xdata()) == [cut, cut]
    assert title(ax).startswith(f"{share:.0%} cut: {cut} ax")


def test_scree_says_when_the_cut_is_not_reached():
    assert title(bigpca.plot.scree(bigpca.PCA(1).fit(X), share=0.99)).endswith("short of 99%")


@pytest.mark.parametrize("kind", ["list", "array", "series", "dask", "frame", "dask-frame", "csv", "parquet"])
def test_scores_by_class(kind, tmp_path):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    pytest.importorskip("duckdb")
    names = np.array(["b", "c", "a"])[CLASSES]
    frame = pd.DataFrame(X, columns=[*"uvwxyz"], index=np.arange(300)[::-1]).assign(kind=names)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet", index=False, row_group_size=70)
    lazy = dd.from_pandas(frame, 4, sort=False)
    data, color = {
        "list": (X, names.tolist()),
        "array": (iter(np.split(X, 3)), names),
        "series": (X, frame["kind"].astype("category")),
        "dask": (lazy[[*"uvwxyz"]].to_dask_array(), lazy["kind"]),
        "frame": (frame, "kind"),
        "dask-frame": (lazy, "kind"),
    }.get(kind, (tmp_path / f"rows.{kind}", "kind"))
    ax = bigpca.plot.scores(bigpca.PCA().fit(frame[[*"uvwxyz"]]), data, color)
    assert legend(ax) == ["a", "b", "c"]
    assert_classes_drawn(ax, names)
    assert (title(ax), ax.get_xlabel()) == ("All 300 rows", f"pca0 ({RATIOS[0]:.1%} of the variance)")


def test_rare_classes_share_a_style_and_missing_ones_have_theirs(pca):
    labels = [f"c{row % 10}" for row in range(290)] + [f"rare{row}" for row in range(8)] + [None, np.nan]
    ax = bigpca.plot.scores(pca, X, labels)
    assert legend(ax) == [f"c{index}" for index in range(10)] + ["8 others", "missing"]
    assert [len(dots.get_offsets()) for dots in ax.collections] == [29] * 10 + [8, 2]


def test_missing_labels_of_pandas(pca):
    labels = pytest.importorskip("pandas").array([None] * 10 + ["a"] * 290, "string")
    assert legend(bigpca.plot.scores(pca, X, labels.tolist())) == ["a", "missing"]


def test_whole_numbers_are_classes_in_numeric_order(pca):
    assert legend(bigpca.plot.scores(pca, X, np.array([10, 9, -1])[CLASSES])) == ["-1", "9", "10"]


def test_true_and_false_are_classes(pca):
    ax = bigpca.plot.scores(pca, X, CLASSES == 1)
    assert legend(ax) == ["False", "True"]
    assert_classes_drawn(ax, (CLASSES == 1).astype(str))


def test_pandas_arrays(pca):
    pd, names = pytest.importorskip("pandas"), np.array(["b", "c", "a"])[CLASSES]
    for labels in pd.Categorical(names), pd.array(names, "string"):
        assert_classes_drawn(bigpca.plot.scores(pca, X, labels), names)


def test_text_that_spells_numbers_is_classes_unless_its_format_has_no_types(tmp_path):
    pd, _ = pytest.importorskip("pandas"), pytest.importorskip("duckdb")
    frame = pd.DataFrame(X, columns=[*"uvwxyz"]).assign(cluster=(np.arange(300) % 12 + 1).astype(str))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    pca = bigpca.PCA().fit(bigpca.scan(frame))
    assert legend(bigpca.plot.scores(pca, frame, "cluster")) == [*map(str, range(1, 11)), "2 others"]
    assert bigpca.plot.scores(pca, tmp_path / "rows.csv", "cluster").figure.axes[1].get_ylim() == (1, 12)


def test_one_value_throughout_is_a_class(pca):
    assert legend(bigpca.plot.scores(pca, X, np.full(300, 0.5))) == ["0.5"]


@pytest.mark.parametrize("axes", ["new", "new 3-D", "without a layout"])
def test_a_long_legend_is_inside_the_figure(pca, axes, pyplot):  # noqa: F811
    options = {"components": (0, 1, 2)} if "3-D" in axes else {"ax": None if axes == "new" else pyplot.subplot()}
    ax = bigpca.plot.scores(pca, X, [f"CD8+/CD45RA+ Naive Cytotoxic {kind}" for kind in CLASSES], **options)
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 < box.x0 < box.x1 < ax.figure.bbox.x1


@pytest.mark.parametrize("dated", [False, True])
def test_scores_by_value(pca, dated):
    ranks = SCORES[:, 1].argsort().argsort()
    ax = bigpca.plot.scores(pca, X, np.datetime64("2020-01-01", "ns") + ranks.astype("m8[D]") if dated else ranks / 7)
    (dots,) = ax.collections
    green = dots.get_facecolors()[np.argsort(dots.get_offsets()[:, 1]), 1]
    assert (np.diff(green) >= 0).all()
    assert np.ptp(green) > 0.8
    assert np.ptp(ax.figure.axes[1].get_ylim()) == pytest.approx(299 if dated else 299 / 7)


def test_scores_are_those_of_transform():
    pca = bigpca.PCA(whiten=True, scale=True).fit(X)
    drawn = bigpca.plot.scores(pca, X, components=(3, 1)).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(pca.transform(X)[:, [3, 1]], axis=0), atol=1e-9)


def test_many_rows_give_a_density_in_2d_and_a_stated_sample_in_3d():
    rows, classes = clusters(40_000)
    pca = bigpca.PCA().fit(rows)
    ax = bigpca.plot.scores(pca, rows)
    assert (title(ax), ax.images[0].get_array().sum()) == ("Density of all 40,000 rows", 40_000)

    ax = bigpca.plot.scores(pca, rows, classes)
    picture, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    for label, handle in enumerate(ax.get_legend().legend_handles):
        x, y = pca.transform(rows)[label::3, :2].T
        cells = picture[
            ((y - bottom) / (top - bottom) * len(picture)).astype(int),
            ((x - left) / (right - left) * picture.shape[1]).astype(int),
        ]
        assert (np.rint(255 * cells[:, :3]) == list(bytes.fromhex(handle.get_color()[1:]))).all(axis=1).mean() > 0.99

    ax = bigpca.plot.scores(pca, rows, components=(0, 1, 2))
    assert title(ax) == "An even sample of 10,000 of 40,000 rows"
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 10_000
    assert ax.get_zlabel() == f"pca2 ({pca.explained_variance_ratio_[2]:.1%})"


def test_an_outlier_shows_in_a_small_density_picture(pyplot):  # noqa: F811
    rows = clusters(40_000)[0]
    pca = bigpca.PCA().fit(rows)
    rows[7] += 300 * (pca.components_[0] + pca.components_[1])
    ax = bigpca.plot.scores(pca, rows, ax=pyplot.figure(figsize=(2, 2), dpi=100).add_subplot())
    ax.figure.canvas.draw()
    x, y = ax.transData.transform(pca.transform(rows[7:8])[0, :2]).astype(int)
    red, _, blue, _ = np.asarray(ax.figure.canvas.buffer_rgba())[::-1][y - 2 : y + 3, x - 2 : x + 3].astype(int).T
    assert np.count_nonzero(blue - red > 50) >= 6


def test_loadings(pca):
    ax, exact = bigpca.plot.loadings(pca, 1, top=3), AXES[1] * VARIANCES[1] ** 0.5
    largest = np.argsort(-np.abs(exact))[:3]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], exact[largest])
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"column {column}" for column in largest]


def test_biplot_arrows_are_loadings_and_names_do_not_overlap():
    from matplotlib.text import Text

    rows = np.repeat(X, 2, axis=1)  # pairs of arrows coincide
    ax = bigpca.plot.biplot(bigpca.PCA().fit(rows), rows, top=12)
    names = {text.get_text(): text for text in ax.texts if text.get_text()}
    stretch = np.array([names[f"column {2 * column}"].xy for column in range(6)]) / (AXES.T * VARIANCES**0.5)[:, :2]
    np.testing.assert_allclose(stretch, abs(stretch[0, 0]))
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in names.values()]
    assert len(boxes) == 12
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_biplot_of_skewed_rows_leaves_no_side_empty():
    rows = np.random.default_rng(0).lognormal(size=(500, 1)) ** 2 + X[:1] + np.resize(X, (500, 6)) / 100
    pca = bigpca.PCA().fit(rows)
    (left, right), scores = bigpca.plot.biplot(pca, rows).get_xlim(), pca.transform(rows)[:, 0]
    assert left < scores.min() < scores.max() < right
    assert np.ptp(scores) > 0.7 * (right - left)


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently")
def test_text_is_never_markup():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=ODD_TEXTS)
    pca, labels = bigpca.PCA().fit(frame), pd.Series(ODD_TEXTS * 50, name="$y_$")
    ax = bigpca.plot.biplot(pca, frame, labels)
    assert legend(ax) == sorted(ODD_TEXTS)
    for drawn in (ax, bigpca.plot.loadings(pca), bigpca.plot.scores(pca, frame, frame["$x^$"])):
        drawn.figure.draw_without_rendering()  # "$x^$" is not valid as mathematics


@pytest.mark.parametrize(
    ("shape", "drawn"), [((3, 4), (3, 4)), ((1, 2, 6), (2, 6)), ((2, 2, 3), (2, 2, 3)), ((3, 2, 2), (5, 5))]
)
def test_images(shape, drawn):
    rows = clusters(n_features=12)[0]
    _, axes, variances = svd(rows)
    exact = axes[1] * variances[1] ** 0.5
    for ax in (
        bigpca.plot.image(bigpca.PCA().fit(bigpca.scan(rows.reshape(-1, *shape))), 1),
        bigpca.plot.image(bigpca.PCA().fit(rows), 1, shape=shape),
    ):
        picture = ax.images[0].get_array()
        assert picture.shape == drawn
        expected = 0.5 + exact / (2 * abs(exact).max()) if len(drawn) == 3 else exact
        np.testing.assert_allclose(np.sort(picture.compressed()), np.sort(expected), atol=1e-6)


@pytest.mark.parametrize("dims", [("lat", "lon"), ("lon", "lat")])
def test_maps_have_coordinates_and_leave_out_land(dims):
    xr = pytest.importorskip("xarray")
    field = xr.DataArray(X.reshape(-1, 2, 3), {"lat": [10, -10], "lon": [0, 20, 40]}, ("time", "lat", "lon")).copy()
    field[:, 0, 0] = np.nan
    ax = bigpca.plot.image(bigpca.PCA(2).fit(field.transpose("time", *dims)))
    _, axes, variances = svd(X[:, 1:])
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim(), ax.get_ylim()) == ("lon", "lat", (-10, 50), (-20, 20))
    np.testing.assert_allclose(
        ax.collections[0].get_array().filled(np.nan).ravel(), [np.nan, *axes[0] * variances[0] ** 0.5]
    )


@pytest.mark.parametrize("dims", [("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize("latitudes", [[-10, 10], [10, -10]])
def test_north_is_at_the_top_where_longitudes_wrap(dims, latitudes):
    xr = pytest.importorskip("xarray")
    field = xr.DataArray(X.reshape(-1, 2, 3), {"lat": latitudes, "lon": [350, 0, 10]}, ("time", "lat", "lon"))
    picture = bigpca.plot.image(bigpca.PCA(2).fit(field.transpose("time", *dims))).images[0].get_array()
    exact = AXES[0].reshape(2, 3) * VARIANCES[0] ** 0.5
    np.testing.assert_allclose(picture, exact[np.argsort(latitudes)[::-1]])


def test_tsne_of_a_stated_sample_keeps_neighbours():
    rows, classes = clusters(3000, 120, 5)
    points, sampled, n_rows = bigpca.plot.embed(rows * 1e-30, sample_size=100)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert (points.shape, n_rows) == ((100, 2), 3000)
    np.testing.assert_array_equal(classes[sampled][distances.argsort()[:, 1]], classes[sampled])
    ax = bigpca.plot.tsne(rows, classes, sample_size=20)
    assert title(ax).startswith("t-SNE of 50 axes")
    assert title(ax).endswith("An even sample of 20 of 3,000 rows")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot, pca: plot.scores(pca, X, CLASSES[1:]), r"shape \(300,\)"),
        (lambda plot, pca: plot.scores(pca, iter([X]), [0] * 301), r"shape \(300,\)"),
        (lambda plot, pca: plot.scores(pca, X, "kind"), "no column 'kind'"),
        (lambda plot, pca: plot.scores(pca, iter([X]), "kind"), "no column 'kind'"),
        (lambda plot, pca: plot.scores(pca, X[:, :5]), "5 features"),
        (lambda plot, pca: plot.scores(pca, X, components=(0, 6)), "no component 6"),
        (lambda plot, pca: plot.scores(pca, X, components=(0,)), "two or three"),
        (lambda plot, pca: plot.scores(bigpca.PCA(), X), "not fitted"),
        (lambda plot, pca: plot.scores(X, pca), "must be a bigpca.PCA, but is a numpy.ndarray"),
        (lambda plot, pca: plot.scree(pca, share=80), "between 0 and 1"),
        (lambda plot, pca: plot.loadings(pca, top=0), "at least 1"),
        (lambda plot, pca: plot.image(pca), "shape must be"),
        (lambda plot, pca: plot.tsne(X[:3]), "at least 4 rows"),
        (lambda plot, pca: plot.tsne(iter([X])), "cannot be read twice"),
    ],
)
def test_mistakes(pca, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(bigpca.plot, pca)


def test_missing_extra():
    code = """
        import sys, bigpca
        sys.modules["matplotlib"] = None
        try:
            bigpca.plot
        except ImportError as error:
            print(error)
    """
    assert output_of(code).endswith("pip install '.[plot]'")
