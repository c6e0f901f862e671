"""Which objects are read, and what is refused at once."""

import numpy as np
import pytest

import bigpca
from tests.commands import facts_of, fails
from tests.reference import assert_promises, gaussian

X = gaussian(50, 4)


class Sequence:
    """NumPy would take it apart item by item."""

    def __len__(self):
        return 10**9

    def __getitem__(self, index):
        raise AssertionError("It was read.")


@pytest.mark.parametrize(
    "data", [Sequence(), {"a": [1, 2]}, {1, 2}, b"1,2", print], ids=lambda data: type(data).__name__
)
def test_other_objects_are_refused_by_their_type(data):
    for given in (data, bigpca.scan(data), iter([data])):
        with pytest.raises(ValueError, match=f"is a {type(data).__name__}, which bigpca cannot read"):
            bigpca.PCA().fit(given)


def test_what_means_missing_among_objects():
    pd = pytest.importorskip("pandas")
    rows = [[1, 2], [pd.NA, 0], [None, 0], [0, " NA"], [3, 6.0]]
    for data in (rows, np.array(rows, object), [rows[0], *rows[3:]]):
        assert bigpca.PCA(missing="drop").fit(data).mean_.tolist() == [2, 4]


def test_rows_that_differ():
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="Row 2 has 1 values, but row 0 has 2"):
        bigpca.PCA().fit([[1, 2], [3, 4], [5]])
    with pytest.raises(ValueError, match="Row 1 has other labels"):
        bigpca.PCA().fit([pd.Series({"a": 1, "b": 2}), pd.Series({"b": 2, "a": 1})])
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"Column 0 is 'b' .* but 'a'"):
        bigpca.PCA().fit(iter([X, frame, frame[list("bacd")]]))


def test_true_is_one_whatever_its_byte():
    flags = (np.random.default_rng(0).integers(0, 2, (40_000, 33)) * 255).astype("u1").view(bool)
    pca, values = bigpca.PCA(2).fit(flags), flags.astype(float)
    assert_promises(pca, values)
    np.testing.assert_allclose(pca.transform(flags), pca.transform(values), atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": [True, False]}, "mask has 2 values, but the array has 4 columns"),
        ({"columns": [True, None, False, True]}, "only True and False"),
        ({"rows": True}, "rows names dimensions"),
        ({"quote": "''"}, "one ASCII character"),
        ({"comment": ""}, "comment must be"),
        ({"format": "csv"}, r"format \(--format\) does not apply to the array"),
        ({"fill_chunks": True}, "does not apply"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(ValueError, match=message):
        bigpca.PCA().fit(bigpca.scan(X, **options))


def test_a_message_stays_short_whatever_the_names():
    frame = pytest.importorskip("pandas").DataFrame({str(number) * 999: ["text"] for number in range(99)})
    with pytest.raises(ValueError, match="no numeric column") as error:
        bigpca.PCA().fit(bigpca.scan(frame))
    assert len(str(error.value)) < 400


def test_a_scan_does_not_show_secrets():
    url = "http://me:SEKRET@127.0.0.1/a.npy?sig=SEKRET"
    for data in (url, [url, bigpca.summarize(X)]):
        text = repr(bigpca.scan(data, exclude="x", storage_options={"key": "SEKRET"}))
        assert "127.0.0.1/a.npy" in text
        assert "SEKRET" not in text


def test_rows_and_positions_on_the_command_line(tmp_path):
    pandas = pytest.importorskip("pandas")
    path = tmp_path / "genes.csv"
    pandas.DataFrame(X.T, list("abcd")).add_prefix("s").rename_axis("gene").to_csv(path)
    for option in (["--transpose"], ["--rows", "1"]):
        facts = facts_of("fit", path, *option, "--columns", "1:3")
        assert (facts["columns"], facts["n_samples"]) == (list("bcd"), len(X))
        assert facts["explained_variance"][0] == pytest.approx(np.linalg.eigvalsh(np.cov(X[:, 1:].T))[-1])
    assert "only one" in fails("fit", path, "--transpose", "--rows", "0")
