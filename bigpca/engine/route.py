"""From the `svd_solver` option to the solver that runs, and the solvers that make no summary."""

import math
from dataclasses import replace
from typing import NamedTuple

from bigpca._util.machine import usable_memory
from bigpca._util.memory import DEFAULT_MEMORY, check_memory, in_megabytes
from bigpca.core.model import Model
from bigpca.io.base import Source
from bigpca.io.containers.stream import StreamSource
from bigpca.options import Options
from bigpca.passes.runner import Runner
from bigpca.solvers import gram, krylov
from bigpca.solvers.choice import ALWAYS_COVARIANCE, Job, choose_solver
from bigpca.solvers.profile import Profile
from bigpca.solvers.scaling import Scaling
from bigpca.solvers.survey import survey

UNCOUNTED_WIDTH = 2048
"""Up to this width, rows of unknown number go to `covariance_eigh`: counting them would cost more than it saves."""


class Route(NamedTuple):
    solver: str
    source: Source
    """An iterator's rows have been gathered, if the solver must read them again."""
    options: Options
    """Gathered rows have been taken off `memory_limit`."""

    @property
    def summarizes(self) -> bool:
        return self.solver == "covariance_eigh" or (self.solver == "full" and not _is_wide(self.source))


def route(source: Source, options: Options) -> Route:
    solver, limit, held = options.solver, options.memory_bytes, 0
    gpu = options.backend.endswith("cupy") or source.schema.device is not None
    if source.n_rows is None and solver != "covariance_eigh":
        source, held = _counted(source, options, gpu)
    if source.n_rows is None or solver == "covariance_eigh":
        return Route("covariance_eigh", source, options)
    if held and limit is not None:
        options = replace(options, memory_limit=limit - held)
    if solver == "auto":
        solver = choose_solver(source, options, gpu=gpu)
    chosen = Route(solver, source, options)
    if solver != "covariance_eigh" or held:  # a later pass may need more than the first
        like = "gram_eigh" if solver == "full" and not chosen.summarizes else solver
        check_memory(held + Job(source, options, gpu).least_memory(like), limit)
    return chosen


def solve_unsummarized(solver: str, runner: Runner) -> tuple[str, tuple[Model, Profile] | None]:
    """Run `gram_eigh`, `krylov` or, on wide data, `full`, and say which solver it came to.

    There is no model if `krylov` has given way to `covariance_eigh`.
    """
    source, options = runner.source, runner.options
    job = Job(source, options, runner.backend.gpu)
    scaling = Scaling(profile := survey(runner), options)
    if solver == "krylov":
        direct, patience = _fallback(job) if options.solver == "auto" else (None, math.inf)
        try:
            return solver, (krylov.solve(runner, scaling, patience), profile)
        except krylov.NotConvergedError:
            if direct is None:
                raise
        solver = direct
    if solver == "covariance_eigh":
        return solver, None
    n_axes = None if options.mle else job.k
    return solver, (gram.solve(runner, scaling, n_axes, full=solver == "full"), profile)


def _fallback(job: Job) -> tuple[str | None, float]:
    """The direct solver for `krylov` to give way to, and the number of passes that it is worth.

    One that needs more memory than "auto" likes to take is kept for when `krylov` has failed.
    """
    costs = {name: job.cost(name, flat=True) for name in ("covariance_eigh", "gram_eigh")}
    time, name = min((cost.nanoseconds * job.penalty(cost.memory), name) for name, cost in costs.items())
    if time < math.inf:
        return name, time / job.krylov_pass()
    name = min(costs, key=lambda name: costs[name].memory)
    return name if costs[name].memory <= (job.options.memory_bytes or usable_memory()) else None, math.inf


def _counted(source: Source, options: Options, gpu: bool) -> tuple[Source, int]:
    """With its length known, unless "auto" can leave it to `covariance_eigh`, and the bytes of the rows now held."""
    d, limit = source.schema.n_features, options.memory_bytes
    spare = (limit or usable_memory()) - Job(source, options, gpu).least_memory("covariance_eigh")
    may_stream = options.solver == "auto" and (spare >= 0 or d <= ALWAYS_COVARIANCE)
    if may_stream and d <= UNCOUNTED_WIDTH:
        return source, 0
    if not isinstance(source, StreamSource):
        source.count_rows()
        return source, 0
    room = (limit or DEFAULT_MEMORY) / 2  # joining the blocks copies them
    source = source.gathered(min(room, spare, 8 * d * d) if may_stream else room)
    if source.n_rows is None and not may_stream:
        streaming = f", to {in_megabytes(limit - spare)} to stream them" if limit and options.solver == "auto" else ""
        raise MemoryError(
            f"An iterator can be read only once, so for this fit its rows must be held in memory, and they take "
            f"more than {in_megabytes(room)}. Write them to files and pass those, or raise memory_limit{streaming}."
        )
    return source, (source.n_rows or 0) * source.schema.stored_bytes


def _is_wide(source: Source) -> bool:
    return source.n_rows is not None and source.n_rows < source.schema.n_features > ALWAYS_COVARIANCE
