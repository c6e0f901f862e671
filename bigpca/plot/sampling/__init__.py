"""One pass that keeps what pictures need of any number of rows: their density, an even sample and the outliers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigpca._util.progress import Progress
from bigpca.core.model import Model
from bigpca.engine.transform import prepare_projection
from bigpca.io.base import Source
from bigpca.options import Options
from bigpca.plot.sampling.density import MOST_CELLS, Density
from bigpca.plot.sampling.sampling import Lowest, holders
from bigpca.plot.sampling.task import BATCH_ROWS, TakeTally, merge


@dataclass(frozen=True, eq=False)
class Survey:
    """Rows are numbered from 0 over the whole input, dropped ones included."""

    n_read: int
    density: Density
    """Of the first two scores."""
    cell_rows: np.ndarray
    """The row that stands for each of its cells."""
    sample: Lowest
    outliers: tuple[Lowest, ...]

    @property
    def n_rows(self) -> int:
        """Those that have scores."""
        return int(self.density.counts.sum())


def survey(
    source: Source,
    model: Model,
    options: Options,
    components: Sequence[int],
    sample_size: int,
    outlier_axes: int = 0,
) -> Survey:
    """Read `source` once, for its scores on `components`. Outliers are judged by the first `outlier_axes` of them."""
    shown = _with_axes(model, components)
    scores, t2_weights, error = shown.forward(options.whiten, options.missing), None, None
    variances = np.where(shown.variances > 0, 1.0 if options.whiten else shown.variances, np.inf)
    if outlier_axes:
        t2_weights = (np.arange(len(components)) < outlier_axes) / variances
        error = _with_axes(model, components[:outlier_axes]).reconstruction_error(options.missing)
    finest = math.ldexp(1, math.frexp(math.sqrt(variances.min()))[1] - 30)

    backend, plan = prepare_projection(source, scores, np.dtype(np.float64), options)
    batch_rows = min(BATCH_ROWS, source.n_rows or BATCH_ROWS)
    held = 8 * (len(components) + 4) * 4 * (batch_rows + min(sample_size, batch_rows)) + 64 * MOST_CELLS**2
    plan = plan if backend.gpu else replace(plan, task_bytes=plan.task_bytes + held)
    task = TakeTally(plan.kernel, scores, sample_size, finest, t2_weights, error)
    with Progress("Surveying", source.n_rows, options.progress) as progress:
        tally = backend.reduce(task, merge, source, plan, progress)
    if tally is None or not len(tally.sample.rows):
        raise ValueError("There is no row to show: X is empty, or every row has a missing value.")

    sample, *outliers = (
        kept._replace(rows=_numbered(kept.rows, tally.runs)) for kept in (tally.sample, *tally.outliers)
    )
    cell_rows = _numbered(holders(tally.density.tickets), tally.runs)
    return Survey(int(tally.runs[:, 1].sum()), tally.density, cell_rows, sample, tuple(outliers))


def _with_axes(model: Model, components: Sequence[int]) -> Model:
    return replace(model, components=model.components[list(components)], variances=model.variances[list(components)])


def _numbered(rows: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Close the gaps in the numbers of Dask chunks whose lengths were not known until they were read."""
    starts, lengths = runs.T
    run = np.searchsorted(starts, rows, side="right") - 1
    return rows - starts[run] + (lengths.cumsum() - lengths)[run]
