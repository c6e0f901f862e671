"""The two passes over data: one that summarizes it, and one that projects it."""

from functools import partial
from typing import NamedTuple

from bigpca._util.arrays import score_dtype
from bigpca._util.progress import Progress
from bigpca.backends import choose_backend
from bigpca.core.moments import Moments, merge
from bigpca.core.summary import Summary
from bigpca.engine.checkpoint import Checkpoint
from bigpca.io.base import Source
from bigpca.options import Options
from bigpca.passes.missing import FindMissing
from bigpca.passes.plan import plan_moments, with_room_for_gaps
from bigpca.passes.tasks import Summarize


class Pass(NamedTuple):
    summary: Summary
    backend: str
    kernel: str
    passes: int = 1
    labels: tuple[str, ...] = ()


def summarize_source(
    source: Source, options: Options, n_axes: int | None = None, checkpoint: Checkpoint | None = None
) -> Pass:
    """Read `source` once. Given `n_axes`, products may be only as precise as that many axes should need."""
    backend, schema = choose_backend(source, options), source.schema
    plan_for = partial(plan_moments, source, gpu=backend.gpu, memory_limit=options.memory_bytes)
    plan = plan_for(n_axes)
    is_wide = plan.kernel.dense.precision == "float64"
    wide_plan = plan if is_wide else plan_for(None)
    missing = "drop" if schema.grid and options.missing == "error" else options.missing  # to find a land mask
    plan, task = with_room_for_gaps(plan, schema, missing), Summarize(plan.kernel, wide_plan.kernel, missing)
    with Progress("Summarizing", source.n_rows, options.progress) as progress:
        if checkpoint is None:
            moments = backend.reduce(task, merge, source, plan, progress)
        else:
            moments = checkpoint.reduce(backend, task, n_axes is None, source, plan, progress)
    moments = moments or Moments.empty(schema.n_features)
    summary = Summary(moments, score_dtype(schema.dtype), schema.columns, (), options.missing, schema.grid)
    if summary.rows_dropped and options.missing == "error" and source.repeatable:
        backend.reduce(FindMissing(moments.absent), lambda _: 0, source, plan, Progress("", None, show=False))
    summary.check_none_dropped()
    return Pass(summary, backend.name, plan.kernel.name, labels=schema.labels)
