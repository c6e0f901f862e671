"""The pass that makes a summary, with products no finer than they need to be."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from bigpca._util.arrays import device_of, score_dtype
from bigpca._util.blas import blas_threads
from bigpca._util.devices import namespace_on
from bigpca._util.progress import Progress
from bigpca.backends.base import Backend, T, Task
from bigpca.core.moments import Moments, merge
from bigpca.core.rounding import Coarseness
from bigpca.core.summary import Summary, resolution_of
from bigpca.io.base import Source
from bigpca.kernels.choice import product_kernel
from bigpca.kernels.imputer import Imputer
from bigpca.passes.forecast import FEWEST_PRODUCTS, Need, forecast, may_round
from bigpca.passes.missing import FindMissing
from bigpca.passes.moments import Summarize
from bigpca.passes.plan import Plan, plan_moments, with_room_for_missing
from bigpca.passes.prepared import Impute
from bigpca.passes.repair import precise_enough
from bigpca.passes.runner import Runner, added
from bigpca.passes.stages import (
    CPU_CHOICES,
    GPU_CHOICES,
    NO_ALLOWANCE,
    Allowance,
    Stages,
    SummarizeWithin,
    allowance_after,
)
from bigpca.passes.tolerance import certified, without_terms


class Checkpoint(Protocol):
    def reduce(
        self, backend: Backend, task: Task[Moments], exact: bool, source: Source, plan: Plan, progress: Progress
    ) -> Moments | None:
        """`backend.reduce`, which keeps each partition's moments and skips those that it has."""


def summarize_for(runner: Runner, need: Need, use: Callable[[Summary], T], checkpoint: Checkpoint | None = None) -> T:
    """What `use` makes of the rows' summary. It raises `TooCoarseError` to be given a more precise one."""
    if runner.source.n_rows is None:
        return use(summarize(runner, checkpoint))
    return _checked(runner, forecast(runner, need), lambda moments: use(summary_of(runner, moments)), checkpoint)


def summarize(runner: Runner, checkpoint: Checkpoint | None = None) -> Summary:
    """A summary that is precise enough for any later fit or merge."""
    if not _may_certify(runner):
        return summarize_in_float64(runner, checkpoint)
    if runner.source.n_rows is None:
        return summarize_after(runner, None, NO_ALLOWANCE)[0]
    return summary_of(runner, _checked(runner, forecast(runner, "any"), certified, checkpoint))


def summarize_in_float64(runner: Runner, checkpoint: Checkpoint | None = None) -> Summary:
    return summary_of(runner, _read(runner, checkpoint, "float64"))


def summarize_after(runner: Runner, earlier: Moments | None, allowance: Allowance) -> tuple[Summary, Allowance]:
    """The same for rows that will be added to `earlier`, and what is then left of the allowance for later ones."""
    source = runner.source
    if not _may_certify(runner) or (source.n_rows or 0) > (earlier.count if earlier else 0):
        summary = summarize(runner)
        return summary, allowance if summary.precision == "float64" else NO_ALLOWANCE
    stages = Stages(source) if source.n_rows is None else None
    choices = GPU_CHOICES if runner.resources.gpu else CPU_CHOICES
    d, total, rows_before = source.schema.n_features, None, earlier.count + earlier.rows_dropped if earlier else 0
    products = 2 * FEWEST_PRODUCTS if stages else FEWEST_PRODUCTS // 2  # a stream stops for a check
    thin = product_kernel(source.n_rows, source.schema, d, "float64", gpu=runner.resources.gpu)
    with runner.one_pass("Summarizing", source) as progress:
        while total is None or (stages and not stages.ended):
            if allowance.spent + (source.n_rows or 1) > allowance.rows:
                so_far = _merged(earlier, total) or Moments.empty(d)
                allowance = allowance_after(so_far, allowance, choices, products)
            if stages:
                stages.rows = allowance.rows - allowance.spent
            plan, task = _job(runner, allowance.coarseness)
            within = SummarizeWithin(replace(task, rows_before=rows_before), thin, allowance)
            found = runner.backend.reduce(within, merge, stages or source, plan, progress)
            if found:
                allowance, total = allowance.after(found), _merged(total, without_terms(found))
            total = total or Moments.empty(d)
            if found or runner.kernel == "none":
                runner.record(plan.kernel, total)
            del found
    _refuse_strays(runner, total, plan)
    return summary_of(runner, total), allowance


def summary_of(runner: Runner, moments: Moments) -> Summary:
    source, schema = runner.source, runner.source.schema
    summary = Summary(
        moments,
        score_dtype(schema.dtype),
        schema.columns,
        missing=runner.options.missing,
        grid=schema.grid,
        resolution=resolution_of(schema.dtype),
        files=source.marks if source.weights is None else frozenset(),  # weights may split a file on purpose
    )
    summary.check_none_dropped()
    return summary


def _may_certify(runner: Runner) -> bool:
    """Later rows move the values that `missing="mean"` fills in, so the scatter can shrink."""
    return runner.options.missing != "mean" and not runner.source.lazy and may_round(runner)


def _checked(runner: Runner, coarsest: Coarseness, use: Callable[[Moments], T], checkpoint: Checkpoint | None) -> T:
    def impute(moments: Moments) -> Impute:
        return Impute(Imputer.after(runner.options.missing, moments))

    return precise_enough(runner, runner.source, coarsest, partial(_read, runner, checkpoint), impute, use)


def _read(runner: Runner, checkpoint: Checkpoint | None, coarsest: Coarseness) -> Moments:
    source, (plan, task) = runner.source, _job(runner, coarsest)
    if checkpoint is None:
        moments = runner.reduce("Summarizing", task, merge, plan)
    else:
        with runner.one_pass("Summarizing", source) as progress:
            moments = checkpoint.reduce(runner.backend, task, coarsest == "float64", source, plan, progress)
    moments = moments or Moments.empty(source.schema.n_features)
    _refuse_strays(runner, moments, plan)
    runner.record(plan.kernel, moments)
    return moments


def _refuse_strays(runner: Runner, moments: Moments, plan: Plan) -> None:
    """A grid's rows are dropped in the search for its mask. If any were, say where a value is missing."""
    if moments.rows_dropped and runner.options.missing == "error" and runner.source.repeatable:
        runner.reduce("Searching", FindMissing(moments.absent), added, plan)


def _job(runner: Runner, coarsest: Coarseness) -> tuple[Plan, Summarize]:
    source, missing = runner.source, runner.options.missing
    plan = plan_moments(source, coarsest, runner.resources)
    exact = plan if plan.kernel.dense.precision == "float64" else plan_moments(source, "float64", runner.resources)
    missing = "drop" if source.schema.grid and missing == "error" else missing  # to find a land mask
    return with_room_for_missing(plan, source.schema, missing), Summarize(plan.kernel, exact.kernel, missing)


def _merged(first: Moments | None, second: Moments | None) -> Moments | None:
    if not (first and second):
        return first or second
    with namespace_on(device_of(second.mean)), blas_threads(1):
        return merge([first, second])
