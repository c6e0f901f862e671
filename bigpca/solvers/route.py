"""From the `svd_solver` option to the solver that runs, and the solvers that make no summary."""

import math
from typing import NamedTuple

from bigpca.model import Model
from bigpca.options import Options
from bigpca.plan import DEFAULT_MEMORY, MATRICES, STEEP_MATRICES, check_memory, in_megabytes, installed_memory
from bigpca.solvers import gram, krylov
from bigpca.solvers.choice import ALWAYS_COVARIANCE, Job, choose_solver
from bigpca.solvers.profile import Profile
from bigpca.solvers.reader import Reader
from bigpca.solvers.scaling import Scaling
from bigpca.solvers.survey import survey
from bigpca.sources.base import Source
from bigpca.sources.stream import StreamSource

UNCOUNTED_WIDTH = 2048
"""Up to this width, rows of unknown number go to `covariance_eigh`: counting them would cost more than it saves."""


class Route(NamedTuple):
    solver: str
    source: Source
    """An iterator's rows have been gathered, if the solver must read them again."""

    @property
    def summarizes(self) -> bool:
        return self.solver == "covariance_eigh" or (self.solver == "full" and not _is_wide(self.source))


def route(source: Source, options: Options) -> Route:
    solver, d, limit = options.solver, source.schema.n_features, options.memory_bytes
    if solver == "covariance_eigh":
        return Route(solver, source)
    if source.n_rows is None:
        affordable = STEEP_MATRICES * 8 * d * d * 2 <= (limit or DEFAULT_MEMORY) or d <= ALWAYS_COVARIANCE
        if solver == "auto" and d <= UNCOUNTED_WIDTH and affordable:
            return Route("covariance_eigh", source)
        source = _counted(source, options)
        if source.n_rows is None:
            return Route("covariance_eigh", source)
    gpu = options.backend.endswith("cupy") or source.schema.device is not None
    if solver == "auto":
        solver = choose_solver(source, options, gpu=gpu)
    chosen = Route(solver, source)
    if solver != "covariance_eigh":  # a later pass may need more than the first
        like = "gram_eigh" if solver == "full" and not chosen.summarizes else solver
        check_memory(Job(source, options, gpu).least_memory(like), limit)
    return chosen


def solve_unsummarized(solver: str, reader: Reader) -> tuple[str, tuple[Model, Profile] | None]:
    """Run `gram_eigh`, `krylov` or, on wide data, `full`, and say which solver it came to.

    There is no model if `krylov` has given way to `covariance_eigh`.
    """
    source, options = reader.source, reader.options
    job = Job(source, options, reader.backend.gpu)
    scaling = Scaling(profile := survey(reader), options)
    if solver == "krylov":
        direct, patience = _fallback(job) if options.solver == "auto" else (None, math.inf)
        try:
            return solver, (krylov.solve(reader, scaling, patience), profile)
        except krylov.NotConvergedError:
            if direct is None:
                raise
        solver = direct
    if solver == "covariance_eigh":
        return solver, None
    n_axes = None if options.mle else job.k
    return solver, (gram.solve(reader, scaling, n_axes, full=solver == "full"), profile)


def _fallback(job: Job) -> tuple[str | None, float]:
    """The direct solver for `krylov` to give way to, and the number of passes that it is worth.

    One that needs more memory than "auto" likes to take is kept for when `krylov` has failed.
    """
    costs = {name: job.cost(name, flat=True) for name in ("covariance_eigh", "gram_eigh")}
    time, name = min((cost.nanoseconds * job.penalty(cost.memory), name) for name, cost in costs.items())
    if time < math.inf:
        return name, time / job.krylov_pass()
    name = min(costs, key=lambda name: costs[name].memory)
    return name if costs[name].memory <= (job.options.memory_bytes or installed_memory()) else None, math.inf


def _counted(source: Source, options: Options) -> Source:
    """With its length known, unless it is a long iterator that "auto" can leave to `covariance_eigh`."""
    if not isinstance(source, StreamSource):
        source.count_rows()  # type: ignore[attr-defined]
        return source
    matrix_bytes = 8 * source.schema.n_features**2
    room = (options.memory_bytes or DEFAULT_MEMORY) / 2  # joining the blocks copies them
    may_stream = options.solver == "auto" and MATRICES * matrix_bytes <= (options.memory_bytes or installed_memory())
    source = source.gathered(min(room, matrix_bytes) if may_stream else room)
    if source.n_rows is None and not may_stream:
        raise MemoryError(
            f"An iterator can be read only once, so for this solver its rows must be held in memory, and they take "
            f"more than {in_megabytes(room)}. Write them to files and pass those, or raise memory_limit."
        )
    return source


def _is_wide(source: Source) -> bool:
    return source.n_rows is not None and source.n_rows < source.schema.n_features > ALWAYS_COVARIANCE
