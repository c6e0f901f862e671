"""A whole fit, without scikit-learn: summarize, solve, and repeat in float64 if rounding was too coarse."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

from bigpca.model import Model
from bigpca.options import Options
from bigpca.passes import Pass, summarize_source
from bigpca.solvers.covariance import solve
from bigpca.solvers.finish import check_size
from bigpca.sources import open_source
from bigpca.sources.base import Source
from bigpca.sources.checks import check_same_columns
from bigpca.summary import Summary


@dataclass(frozen=True)
class FitInfo:
    """How a fit ran."""

    solver: str
    backend: str
    kernel: str
    """"none" if the input was a summary."""
    precision: str
    """The narrowest arithmetic in the result: "int16", "float32" or "float64"."""
    passes: int
    """The times that the data was read: 0 for a summary, 2 if the first pass was not precise enough."""
    rows_dropped: int
    seconds: float


@dataclass(eq=False)
class Fit:
    """A summary with the options to solve it by. It is solved when the model is first asked for."""

    summary: Summary
    """It may be on a GPU, where the next batch is added to it without a transfer."""
    options: Options
    info: FitInfo
    solved: Model | None = None

    @property
    def model(self) -> Model:
        if self.solved is None:
            self.solved = solve(self.summary, self.options)
        if self.solved is None:
            raise ValueError(
                f"Earlier rows were summarized with {self.summary.precision} products, too coarse for the axes "
                'now asked for. Fit those rows again with precision="float64".'
            )
        return self.solved

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"summary": self.summary.to_host()}


def fit(data: Any, sample_weight: Any, options: Options) -> Fit:
    started = time.perf_counter()
    if isinstance(data, Summary):
        result = _unsolved(_read_exactly(data, sample_weight, options), options, passes=0)
    else:
        source = open_source(data, sample_weight)
        weight = source.n_rows if source.weights is None else float(source.weights.sum(dtype=float))
        check_size(source.n_rows, source.schema.n_features, weight, options)
        result = _unsolved(summarize_source(source, options, _expected_axes(source, options)), options, passes=1)
        result.solved = solve(result.summary, options)
        if result.solved is None:
            del result
            result = _unsolved(summarize_source(source, options), options, passes=2)
    model = result.model
    return replace(result, solved=model, info=replace(result.info, seconds=time.perf_counter() - started))


def extend(earlier: Fit | None, data: Any, sample_weight: Any, options: Options) -> Fit:
    """The fit of `earlier`'s rows and these together."""
    started = time.perf_counter()
    read = _read_exactly(data, sample_weight, options)
    summary = read.summary
    if earlier is not None:
        expected = earlier.summary.n_features, earlier.summary.columns
        check_same_columns((summary.n_features, summary.columns), expected, "X", "PCA")
        summary = earlier.summary + summary
    check_size(None, summary.n_features, None, options)
    result = _unsolved(read._replace(summary=summary), options, passes=int(not isinstance(data, Summary)))
    if summary.precision != "float64":
        result.solved = result.model  # if the earlier rounding is now too coarse, it is this call that must fail
    seconds = time.perf_counter() - started + (earlier.info.seconds if earlier else 0)
    return replace(result, info=replace(result.info, seconds=seconds))


def _read_exactly(data: Any, sample_weight: Any, options: Options) -> Pass:
    if not isinstance(data, Summary):
        return summarize_source(open_source(data, sample_weight), options)
    if sample_weight is not None:
        raise ValueError("sample_weight cannot be applied to a Summary. Pass it to summarize instead.")
    return Pass(data, "numpy", "none")


def _unsolved(read: Pass, options: Options, passes: int) -> Fit:
    info = FitInfo("covariance_eigh", read.backend, read.kernel, read.summary.precision, passes, 0, 0.0)
    return Fit(read.summary, options, info)


def _expected_axes(source: Source, options: Options) -> int | None:
    """How many axes will be kept, or None if the first pass must be precise enough for any number."""
    if options.precision == "float64" or not source.repeatable:
        return None
    d = source.schema.n_features
    return options.n_axes or (d if options.n_components is None else math.ceil(d * options.n_components**4))
