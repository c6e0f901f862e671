"""A whole transform: rows through a model, into an array, a file or a mean."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bigpca._util.arrays import Array, score_dtype
from bigpca._util.atomic import PathLike
from bigpca._util.devices import namespace_on
from bigpca._util.progress import Progress
from bigpca.backends.base import Backend
from bigpca.core.model import Model
from bigpca.core.projection import Projection
from bigpca.engine.maps import Map, projection_of
from bigpca.engine.small import project_small
from bigpca.io.base import Source
from bigpca.io.files.versions import unchanged
from bigpca.io.opening import matched, open_source
from bigpca.io.rules.labels import stored_labels
from bigpca.io.scan import as_scan
from bigpca.io.writers import output
from bigpca.io.writers.base import Sink
from bigpca.io.writers.memory import ArraySink, GrowingSink
from bigpca.io.writers.npy import NpySink
from bigpca.options import Options
from bigpca.passes.plan import Plan
from bigpca.passes.project import Project, Total, plan_for
from bigpca.passes.runner import Runner, added


def apply(X: Any, model: Model, options: Options, kind: Map) -> Array:
    """One of the model's maps of any input, as an array."""
    projection = projection_of(model, kind, options)
    result = project_small(X, model, projection, options)
    return project(open_source(matched(X, projection.columns)), projection, options) if result is None else result


def project(source: Source, projection: Projection, options: Options) -> Array:
    """The projected rows, in an array that is where the source's rows are, and as lazy as they are."""
    width, dtype = projection.width, projection.dtype(source.schema.dtype)
    if source.lazy:
        runner = Runner(source, options)
        plan = plan_for(runner, projection, dtype)
        return runner.collect(partial(Project, plan.kernel, projection), width, dtype, plan)
    with namespace_on(source.schema.device) as xp:
        n_rows = source.n_rows
        sink = GrowingSink(xp, width, dtype) if n_rows is None else ArraySink(xp, n_rows, width, dtype)
        _project_into(sink, source, projection, options)
        return sink.result()


def average(X: Any, model: Model, options: Options, kind: Map) -> float:
    """The mean of what `apply` would give, without the rows that are dropped."""
    projection = projection_of(model, kind, options)
    runner = Runner(open_source(matched(X, projection.columns)), options)
    plan = plan_for(runner, projection, np.dtype(np.float64))
    total = runner.reduce("Scoring", Total(plan.kernel, projection), added, plan)
    if total is None or not total[1]:
        raise ValueError("There is no row to score: X is empty, or every row has a missing value.")
    return float(total[0] / total[1])


def project_to_file(
    data: Any, path: PathLike, projection: Projection, options: Options, dtype: Any, keep: Sequence[str] = ()
) -> int:
    """Stream the projected rows to a file, after the columns `keep` and as `dtype` if it is given, and count them."""
    writer = output.writer_for(path, keep)
    if dtype is not None and np.dtype(dtype).char not in "efd":
        raise ValueError(f"dtype must be float16, float32 or float64, but is {dtype!r}.")
    if taken := set(keep) & set(output.score_names(projection.width)):
        raise ValueError(f"The column {min(taken)!r} cannot be kept, since a score has that name.")
    data = output.guarded(data, path, shape=projection.affine.matrix.shape[::-1])
    source = open_source(matched(data, projection.columns))
    keep = list(dict.fromkeys(keep))
    if keep:  # a wrong name should not cost a pass
        next(stored_labels(data, source, keep), None)
    computed = score_dtype(source.schema.dtype)
    stored = computed if dtype is None else np.dtype(dtype)
    with output.drafted(path, output.storage_options(as_scan(data), path)) as draft:
        scores = draft.with_suffix(".npy") if writer else draft
        scores.touch()
        sink = NpySink(scores, projection.width, np.promote_types(computed, stored), stored)
        n_rows = _project_into(sink, source, projection, options)
        sink.finish(n_rows)
        if writer:
            labels = writer.read_labels(data, source, keep) if keep else None
            with Progress("Writing", n_rows, options.progress) as progress, unchanged(source.versions):
                writer.write(draft, output.batches(scores, labels, progress, options.memory_bytes))
    return n_rows


def _project_into(sink: Sink, source: Source, projection: Projection, options: Options) -> int:
    runner = Runner(source, options)
    plan = plan_for(runner, projection, sink.dtype)
    return runner.write("Transforming", partial(Project, plan.kernel, projection), sink, plan)


def prepare_projection(
    source: Source, projection: Projection, dtype: np.dtype, options: Options
) -> tuple[Backend, Plan]:
    runner = Runner(source, options)
    return runner.backend, plan_for(runner, projection, dtype)
