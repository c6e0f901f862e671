"""A whole fit, without scikit-learn: summarize, solve, and repeat in float64 if rounding was too coarse."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.checkpoint import Checkpoint
from bigpca.fitted import Fit, FitInfo
from bigpca.inputs import Inputs, separate
from bigpca.options import Options
from bigpca.passes import Pass, summarize_source
from bigpca.shards import check_complete, take_shard
from bigpca.solvers.covariance import solve
from bigpca.solvers.finish import check_size
from bigpca.sources import matched, open_source
from bigpca.sources.base import Source, TableSource
from bigpca.sources.checks import check_same_columns
from bigpca.sources.files import PathLike
from bigpca.weighting import with_weights_checked


def fit(data: Any, sample_weight: Any, options: Options, checkpoint: PathLike | None = None) -> Fit:
    started = time.perf_counter()
    inputs = separate(data)
    if inputs.summary is not None:
        check_complete(inputs.summary.shards)
        check_size(None, inputs.summary.n_features, None, options)
        result = _unsolved(_read_exactly(inputs, sample_weight, options, checkpoint), options)
    else:
        source = open_source(data, sample_weight)
        check_size(source.n_rows, source.schema.n_features, _total_weight(source), options)
        options = with_weights_checked(options, source.schema)
        kept = _open_checkpoint(checkpoint, source, options)
        result = _unsolved(summarize_source(source, options, _expected_axes(source, options), kept), options)
        result.solved = solve(result.summary, options)
        if result.solved is None:
            del result
            result = _unsolved(summarize_source(source, options, None, kept)._replace(passes=2), options)
    model = result.model
    return replace(result, solved=model, info=replace(result.info, seconds=time.perf_counter() - started))


def extend(earlier: Fit | None, data: Any, sample_weight: Any, options: Options) -> Fit:
    """The fit of `earlier`'s rows and these together."""
    started = time.perf_counter()
    read = summarize(matched(data, earlier and earlier.rows.columns), sample_weight, options)
    summary = read.summary if earlier is None else earlier.continued().plus(read.summary, "X", "PCA")
    check_size(None, summary.n_features, None, options)
    result = _unsolved(read._replace(summary=summary), options)
    if summary.precision != "float64":
        result.solved = result.model  # if the earlier rounding is now too coarse, it is this call that must fail
    seconds = time.perf_counter() - started + (earlier.info.seconds if earlier else 0)
    return replace(result, info=replace(result.info, seconds=seconds))


def summarize(
    data: Any,
    sample_weight: Any,
    options: Options,
    checkpoint: PathLike | None = None,
    shard: tuple[int, int] | None = None,
) -> Pass:
    """Read `data`, or shard `(number, total)` of it, precisely enough for any later fit."""
    inputs = separate(data)
    if shard is None:
        return _read_exactly(inputs, sample_weight, options, checkpoint)
    whole = open_source(data, sample_weight) if inputs.summary is None else None
    if not (isinstance(whole, TableSource) and whole.paths):
        raise ValueError("Only data files can be cut into shards. Add saved summaries and models when you fit.")
    source, label = take_shard(whole, *shard)
    read = summarize_source(source, options, None, _open_checkpoint(checkpoint, source, options, shard))
    return read._replace(summary=replace(read.summary, shards=(label,)))


def _read_exactly(inputs: Inputs, sample_weight: Any, options: Options, checkpoint: PathLike | None) -> Pass:
    earlier = inputs.summary
    if earlier is not None and sample_weight is not None:
        raise ValueError("sample_weight cannot be applied to a Summary. Pass it to summarize instead.")
    if earlier is not None and inputs.data is None:
        return Pass(earlier, "numpy", "none", passes=0)
    source = open_source(matched(inputs.data, earlier and earlier.columns), sample_weight)
    if earlier is not None:
        found, name = (source.schema.n_features, source.schema.columns), str(source.paths[0]) if source.paths else "X"
        check_same_columns(found, (earlier.n_features, earlier.columns), name, "the summary")
    read = summarize_source(source, options, None, _open_checkpoint(checkpoint, source, options))
    return read if earlier is None else read._replace(summary=earlier + read.summary)


def _open_checkpoint(
    path: PathLike | None, source: Source, options: Options, shard: tuple[int, int] | None = None
) -> Checkpoint | None:
    return None if path is None else Checkpoint.open(path, source, options, shard)


def _unsolved(read: Pass, options: Options) -> Fit:
    summary = read.summary
    if options.missing != summary.missing and "error" not in (options.missing, summary.missing):
        raise ValueError(f"missing is {options.missing!r}, but the summary was made with {summary.missing!r}.")
    info = FitInfo("covariance_eigh", read.backend, read.kernel, summary.precision, read.passes, 0, 0.0)
    info = replace(info, columns_set_aside=read.labels)
    info = info.with_gaps(summary.moments.gaps, summary.moments.absent, summary.columns)
    return Fit(summary, with_weights_checked(options, summary), info)


def _total_weight(source: Source) -> float | None:
    """None if only a pass can tell."""
    if source.weights is None:
        return source.n_rows
    return float(source.weights.sum(dtype=float)) if isinstance(source.weights, np.ndarray) else None


def _expected_axes(source: Source, options: Options) -> int | None:
    """How many axes will be kept, or None if the first pass must be precise enough for any number."""
    if options.precision == "float64" or not source.repeatable or options.mle:
        return None
    d = source.schema.n_features
    return options.n_axes or (d if options.share is None else math.ceil(d * options.share**4))
