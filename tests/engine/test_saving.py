"""What `save` may replace."""

import numpy as np
import pytest

import bigpca
from tests.reference import gaussian

X = gaussian(50)


@pytest.mark.parametrize("make", [bigpca.summarize, bigpca.PCA(2).fit])
def test_saving_replaces_an_earlier_result_but_never_data(make, tmp_path):
    item = make(X)
    np.save(tmp_path / "d.npy", X), np.savez(tmp_path / "d.npz", X=X), (tmp_path / "d.csv").write_text("1,2\n3,5\n")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="holds data"):
            item.save(path)
        assert path.read_bytes() == before
    for _ in range(2):
        item.save(tmp_path / "result")
    assert type(bigpca.load(tmp_path / "result")) is type(item)
