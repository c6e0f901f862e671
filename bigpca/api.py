"""The public functions."""

from typing import TYPE_CHECKING, Any

from bigpca._util.atomic import PathLike
from bigpca.core.summary import Summary
from bigpca.engine import fitting, storage
from bigpca.options import Options

if TYPE_CHECKING:
    from bigpca.estimator import PCA


def summarize(
    X: Any,
    *,
    sample_weight: Any = None,
    missing: str = "error",
    steps: Any = None,
    precision: str = "auto",
    backend: str = "auto",
    memory_limit: int | str | None = None,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
    checkpoint: PathLike | None = None,
) -> Summary:
    """Read `X` once and return its `Summary`, precise enough for any later fit.

    `X` and the options are those of `PCA` and `PCA.fit`. `checkpoint` is a folder in which finished work is kept,
    so that the same call goes on from there after it has been killed.
    """
    options = Options(
        missing=missing,
        steps=steps,
        precision=precision,
        backend=backend,
        memory_limit=memory_limit,
        n_jobs=n_jobs,
        progress=progress,
    )
    return fitting.summarize(X, sample_weight, options, checkpoint).continued().to_host()


def load(path: PathLike) -> "PCA | Summary":
    """Read a file that `PCA.save` or `Summary.save` wrote."""
    item = storage.load(path)
    if isinstance(item, Summary):
        return item
    from bigpca.estimator import restore

    return restore(item)
