"""A whole fit, without scikit-learn: choose a solver, and run it."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca._util.atomic import PathLike
from bigpca.core.schema import check_same_columns
from bigpca.core.shards import check_complete
from bigpca.engine.checkpoint import Checkpoint
from bigpca.engine.inputs import Inputs, separate
from bigpca.engine.result import Fit, FitInfo
from bigpca.engine.route import Route, route, solve_unsummarized
from bigpca.engine.shards import take_shard
from bigpca.io.base import Source, TableSource
from bigpca.io.opening import matched, open_source
from bigpca.options import Options
from bigpca.passes.runner import Runner
from bigpca.passes.summarize import Pass, summarize_source
from bigpca.solvers import full
from bigpca.solvers.choice import expected_axes
from bigpca.solvers.covariance import solve
from bigpca.solvers.feature_weights import with_weights_checked
from bigpca.solvers.finish import check_size


def fit(data: Any, sample_weight: Any, options: Options, checkpoint: PathLike | None = None) -> Fit:
    started = time.perf_counter()
    inputs = separate(data)
    if inputs.summary is not None:
        _require_covariance(options, "a Summary or a saved model")
        check_complete(inputs.summary.shards)
        check_size(None, inputs.summary.n_features, None, options)
        result = _unsolved(_read_exactly(inputs, sample_weight, options, checkpoint), options)
    else:
        source = open_source(data, sample_weight, counted=_needs_count(options, checkpoint))
        check_size(source.n_rows, source.schema.n_features, _total_weight(source), options)
        options = with_weights_checked(options, source.schema)
        result = _fit_source(source, options, checkpoint)
    result.solved = result.model
    result.info = replace(result.info, seconds=time.perf_counter() - started)
    return result


def extend(earlier: Fit | None, data: Any, sample_weight: Any, options: Options) -> Fit:
    """The fit of `earlier`'s rows and these together."""
    started = time.perf_counter()
    so_far = None if earlier is None else earlier.continued()
    _require_covariance(options, "partial_fit")
    read = summarize(matched(data, earlier.rows.columns if earlier else None), sample_weight, options)
    summary = read.summary if so_far is None else so_far.plus(read.summary, "X", "PCA")
    check_size(None, summary.n_features, None, options)
    result = _unsolved(read._replace(summary=summary), options)
    if summary.precision != "float64":
        result.solved = result.model  # if the earlier rounding is now too coarse, it is this call that must fail
    seconds = time.perf_counter() - started + (earlier.info.seconds if earlier else 0)
    result.info = replace(result.info, seconds=seconds)
    return result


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


def _fit_source(source: Source, options: Options, checkpoint: PathLike | None) -> Fit:
    if checkpoint is not None:
        _require_covariance(options, "a checkpoint")
        return _fit_summarized(source, options, _open_checkpoint(checkpoint, source, options))
    result = _fit_routed(route(source, options))
    result.options = options
    return result


def _fit_routed(chosen: Route) -> Fit:
    options = chosen.options
    if chosen.solver == "covariance_eigh":
        return _fit_summarized(chosen.source, options)
    runner = Runner(chosen.source, options)
    if chosen.summarizes:
        read = summarize_source(chosen.source, options)
        result, model = _unsolved(read, options), full.solve(runner, read.summary)
        return replace(result, solved=model, info=replace(result.info, solver="full", passes=1 + runner.passes))
    solver, found = solve_unsummarized(chosen.solver, runner)
    if found is None:
        result = _fit_summarized(chosen.source, options)
        return replace(result, info=replace(result.info, passes=runner.passes + result.info.passes))
    model, profile = found
    labels = runner.source.schema.labels
    info = FitInfo(
        solver, runner.backend.name, runner.kernel, runner.precision, runner.passes, columns_set_aside=labels
    )
    return Fit(None, options, info.with_gaps(profile.gaps, profile.absent, profile.columns), model)


def _fit_summarized(source: Source, options: Options, kept: Checkpoint | None = None) -> Fit:
    """Repeat the pass in float64 if its rounding turns out too coarse."""
    read = summarize_source(source, options, _expected_axes(source, options), kept)
    result = _unsolved(read, options)
    result.solved = solve(read.summary, options)
    if result.solved is None:
        del result, read
        result = _unsolved(summarize_source(source, options, None, kept)._replace(passes=2), options)
    return result


def _require_covariance(options: Options, what: str) -> None:
    if options.solver not in ("auto", "covariance_eigh"):
        raise ValueError(
            f"svd_solver={options.solver!r} reads all the rows more than once, so it cannot be used with {what}. "
            "Use 'auto' or 'covariance_eigh'."
        )


def _read_exactly(inputs: Inputs, sample_weight: Any, options: Options, checkpoint: PathLike | None) -> Pass:
    earlier = inputs.summary
    if earlier is not None and sample_weight is not None:
        raise ValueError("sample_weight cannot be applied to a Summary. Pass it to summarize instead.")
    if earlier is not None and inputs.data is None:
        return Pass(earlier, "numpy", "none", passes=0)
    data = matched(inputs.data, earlier.columns if earlier else None)
    source = open_source(data, sample_weight, counted=_needs_count(options, checkpoint))
    if earlier is not None:
        found, name = (source.schema.n_features, source.schema.columns), str(source.paths[0]) if source.paths else "X"
        check_same_columns(found, (earlier.n_features, earlier.columns), name, "the summary")
        earlier.check_same_missing(options.missing, name, "the summary")
    read = summarize_source(source, options, None, _open_checkpoint(checkpoint, source, options))
    return read if earlier is None else read._replace(summary=earlier + read.summary)


def _needs_count(options: Options, checkpoint: PathLike | None) -> bool:
    """Rows of unknown number suit only a covariance pass on this machine's cores, with memory to spare."""
    is_plain = options.solver in ("auto", "covariance_eigh") and options.backend in ("auto", "numpy")
    return not is_plain or options.memory_bytes is not None or checkpoint is not None


def _open_checkpoint(
    path: PathLike | None, source: Source, options: Options, shard: tuple[int, int] | None = None
) -> Checkpoint | None:
    return None if path is None else Checkpoint.open(path, source, options, shard)


def _unsolved(read: Pass, options: Options) -> Fit:
    summary = read.summary
    if options.missing != summary.missing and "error" not in (options.missing, summary.missing):
        raise ValueError(f"missing is {options.missing!r}, but the summary was made with {summary.missing!r}.")
    info = FitInfo(
        "covariance_eigh", read.backend, read.kernel, summary.precision, read.passes, columns_set_aside=read.labels
    )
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
    return expected_axes(None, source.schema.n_features, options)
