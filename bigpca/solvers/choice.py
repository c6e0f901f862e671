"""What `svd_solver="auto"` means: the quickest solver that fits in memory, judged from the job's shape alone.

Times are in nanoseconds on two cores of a recent x86 CPU. Only their ratios matter.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bigpca._util.arrays import score_dtype
from bigpca._util.memory import DEFAULT_MEMORY
from bigpca.core.schema import Schema
from bigpca.io.base import Partition, Source, TableSource
from bigpca.io.files.urls import Url
from bigpca.io.transposing import transposing_bytes
from bigpca.io.views.transposed import RESCAN_BYTES
from bigpca.kernels.choice import DENSE_FROM, for_rows
from bigpca.kernels.portable import PortableKernel
from bigpca.options import Options
from bigpca.passes.forecast import FEWEST_FOR_INT16, ROWS_FOR_INT16
from bigpca.passes.plan import Resources, plan_moments, plan_projection, with_room_for_missing
from bigpca.passes.prepared import with_room_to_prepare
from bigpca.passes.profile import plan_profile
from bigpca.solvers.plans import FEWEST_COMPONENTS, NARROW_WIDTH, gram_bytes, is_in_memory, krylov_width, plan_krylov

ALWAYS_COVARIANCE = 256
"""Up to this width its matrix costs next to nothing."""
COVARIANCE_BONUS = 1.25
"""Its fit can be continued and merged, and its time does not depend on the spectrum."""
TALL, TALL_BONUS = 16, 2.0
"""The same for data with this many rows a column. A wrong guess at the spectrum would waste many long passes."""
LAVISH_MEMORY, LAVISH_PENALTY = 2**33, 3
"""With no `memory_limit`, a solver may take up to this much if it is that many times quicker for it."""

PRODUCT = {"int16": 0.0025, "float32": 0.005, "float64": 0.01}
SPARSE_PRODUCT, SPARSE_THIN_PRODUCT, SPARSE_ENTRY = 0.3, 0.035, 6.0
MATRIX_ENTRY = 3.0
"""For clearing, mirroring and merging a square matrix."""
GPU_SPEEDUP = 100
GPU_VALUE = 0.02
"""For centring a value into float64 and reading it back, as each pass of `krylov` does on a GPU."""
CACHED_BYTES = 2**33
"""Larger files are expected to come from the disk on every pass, and not from the system's cache."""


class Shape(Source):
    """A source with no rows behind it, to plan for."""

    def __init__(self, n_rows: int, n_features: int, dtype: Any = np.float64, density: float | None = None) -> None:
        self.n_rows = n_rows
        self.schema = Schema(n_features, np.dtype(dtype), sparse=density is not None, density=density or 1.0)

    def partitions(self, rows: int) -> Iterator[Partition]:
        raise TypeError("A Shape cannot be read.")


class Cost(NamedTuple):
    nanoseconds: float
    memory: int


def choose_solver(source: Source, options: Options, *, gpu: bool = False) -> str:
    """A pure function of the source's shape and type, and the options. `source` may be a `Shape`."""
    if source.schema.n_features <= ALWAYS_COVARIANCE:
        return "covariance_eigh"
    job = Job(source, options, gpu)
    costs = {name: job.cost(name) for name in ("covariance_eigh", "gram_eigh", "krylov")}
    times = {name: cost.nanoseconds * job.penalty(cost.memory) for name, cost in costs.items()}
    times["covariance_eigh"] /= TALL_BONUS if job.n >= TALL * job.d else COVARIANCE_BONUS
    if min(times.values()) == math.inf:
        return min(costs, key=job.least_memory)
    return min(times, key=lambda name: times[name])


def is_wide(source: Source) -> bool:
    return source.n_rows is not None and source.n_rows < source.schema.n_features > ALWAYS_COVARIANCE


def expected_components(n_rows: int | None, n_features: int, options: Options) -> int:
    most = min(n_rows or n_features, n_features)
    return options.fixed_components or (most if options.share is None else math.ceil(most * options.share**4))


@dataclass
class Job:
    source: Source
    options: Options
    gpu: bool

    def __post_init__(self) -> None:
        schema, options = self.source.schema, self.options
        self.n, self.d = self.source.n_rows or 0, schema.n_features
        self.k = expected_components(self.n, self.d, options)
        self.rounds = score_dtype(schema.dtype) == np.float32 and options.precision == "auto"
        self.sparse = schema.sparse and schema.density <= DENSE_FROM and not self.gpu
        self.resources = Resources(False, options.memory_bytes)  # a GPU adapts to its own memory

    def cost(self, solver: str, *, flat: bool = False) -> Cost:
        """`flat` is for a spectrum on which iterating is slow."""
        n, d, k = self.n, self.d, self.k
        if solver == "covariance_eigh":
            plan = plan_moments(self.source, "int16" if self.rounds and k <= d // 2 else "float64", self.resources)
            plan = with_room_for_missing(plan, self.source.schema, self.options.missing)
            return Cost(self._read() + self._square(n, d) + self._eigensolve(d, flat), plan.least_bytes)
        if solver == "full":  # on tall data
            first = self.cost("covariance_eigh", flat=True)
            plan = plan_moments(self.source, "float64", self.resources, prepared=True)
            plan = with_room_to_prepare(plan, self.source.schema, rotated=True)
            return Cost(4 * first.nanoseconds, max(first.memory, plan.least_bytes))
        if solver == "gram_eigh":
            time = self._profile() + 2 * self._read_columns() + self._square(d, n) + self._eigensolve(n, flat)
            return Cost(time + self._thin(k) + d * k * (25 + 3 * k * PRODUCT["float64"]), self._gram_memory())
        width = krylov_width(k)
        memory = max(plan_krylov(self.source, width, "float64", self.resources)[0].least_bytes, self._profile_memory())
        passes = 8 if score_dtype(self.source.schema.dtype) == np.float32 and not self.sparse else 13
        time = passes * self.krylov_pass()
        if k > NARROW_WIDTH and is_in_memory(self.source) and not (self.gpu or self.options.share):
            time = (passes + k / 11) * self.krylov_pass(NARROW_WIDTH) + 4 * self._dense_solve(5 * k, k)
        return Cost(self._profile() + time * (2 if self.options.share else 1), memory)

    def least_memory(self, solver: str) -> int:
        """What it takes to start. A share of the variance may need far fewer components than expected."""
        few = replace(self.options, n_components=min(self.k, FEWEST_COMPONENTS)) if self.options.share else self.options
        return replace(self, options=few).cost(solver).memory

    def penalty(self, memory: int) -> float:
        """What needing this much memory multiplies a solver's time by."""
        if self.options.memory_bytes is not None:
            return 1 if memory <= self.options.memory_bytes else math.inf
        modest = max(DEFAULT_MEMORY, self.n * self.source.schema.stored_bytes)
        return 1 if memory <= modest else LAVISH_PENALTY if memory <= LAVISH_MEMORY else math.inf

    def krylov_pass(self, width: int | None = None) -> float:
        width = width or krylov_width(self.k)
        algebra = self.d * width * (25 + 0.4 * width) + 0.1 * min(self.d, 5 * width) ** 3
        return self._read() + 2 * self._thin(width) + self.gpu * GPU_VALUE * self.n * self.d + algebra + 1e6

    def _read(self) -> float:
        """One pass's worth of fetching the rows."""
        source, schema = self.source, self.source.schema
        if self.gpu and not (source.paths or source.lazy):
            return 0.04 * self.n * schema.stored_bytes * (schema.device is None)
        encoded = isinstance(source, TableSource) and source.table.encoded
        per_byte = 2.0 if encoded else 0.5 if source.lazy else 0.15 if source.paths else 0.01
        if any(isinstance(path, Url) for path in source.paths[:1]):
            per_byte += 5.0
        elif source.paths and self.n * schema.stored_bytes > CACHED_BYTES:
            per_byte += 1.0
        made_dense = 0.1 * self.n * schema.row_bytes if schema.sparse and not self.sparse else 0
        return per_byte * self.n * schema.stored_bytes + made_dense

    def _read_columns(self) -> float:
        source, schema = self.source, self.source.schema
        if isinstance(source, TableSource) and not source.table.reads_columns and source.paths:
            return self._read() * math.ceil(self.n * schema.stored_bytes / RESCAN_BYTES)
        return self._read() + self.n * self.d * (4 * SPARSE_ENTRY * schema.density if schema.sparse else 0.3)

    def _profile(self) -> float:
        schema = self.source.schema
        per_value = 2 * SPARSE_ENTRY * schema.density if schema.sparse else GPU_VALUE if self.gpu else 0.15
        return self._read() + self.n * self.d * per_value + 100 * self.d

    def _square(self, terms: int, side: int) -> float:
        """Summing `terms` outer products into a square matrix."""
        schema, entries = self.source.schema, side * side
        if self.sparse:
            stored = terms * side * schema.density
            blocks = terms / for_rows(PortableKernel(), schema).block_rows(side)
            products = terms * schema.density**2 * entries / 2
            return products * SPARSE_PRODUCT + stored * SPARSE_ENTRY + entries * (2 * MATRIX_ENTRY + 0.2 * blocks)
        lanes = "float64"
        if self.rounds and self.k <= side // 2:
            sampled = side == self.d and terms >= max(FEWEST_FOR_INT16, 4 * side)  # a decaying spectrum needs fewer
            lanes = "int16" if terms >= ROWS_FOR_INT16 or sampled else "float32"
        if schema.dtype.itemsize == 1 and side == self.d and self.source.weights is None:
            lanes = "int16"
        return entries * (terms / 2 * PRODUCT[lanes] + MATRIX_ENTRY) / (GPU_SPEEDUP if self.gpu else 1)

    def _thin(self, width: int) -> float:
        """Multiplying the data by a matrix of this width."""
        if self.sparse:
            return self.n * self.d * self.source.schema.density * (1 + width * SPARSE_THIN_PRODUCT)
        product = 1.3 * PRODUCT["float32" if self.rounds else "float64"]
        return self.n * self.d * width * product / (GPU_SPEEDUP / 2 if self.gpu else 1)

    def _eigensolve(self, side: int, flat: bool) -> float:
        direct = self._dense_solve(side, self.k)
        iterated = side * (side + 1500) * (self.k + 16) * (0.1 if self.rounds else 0.25)
        iterated *= 2 if self.sparse else 1  # sparse data tends to a flatter spectrum
        return (direct if flat or side < 8 * self.k + 400 else min(direct, iterated)) / (10 if self.gpu else 1)

    def _dense_solve(self, side: int, count: int) -> float:
        reduction = 0.012 if self.rounds and count <= side // 6 else 0.02
        return side**2 * (side * reduction + count * (0.015 if self.rounds else 0.035) + 15)

    def _profile_memory(self) -> int:
        return plan_profile(self.source, self.resources).least_bytes

    def _gram_memory(self) -> int:
        schema, n, d = self.source.schema, self.n, self.d
        columns = Shape(d, n, schema.dtype, schema.density if schema.sparse else None)
        columns.task_bytes = transposing_bytes(self.source, limited=self.options.memory_bytes is not None)
        products = with_room_to_prepare(
            plan_moments(columns, "float64", self.resources, prepared=True), columns.schema, rotated=True
        )
        loadings = plan_projection(columns, self.k, "float64", self.resources)
        loadings = with_room_to_prepare(loadings, columns.schema, rotated=False)
        held = gram_bytes(n, d, self.k)
        return max(
            self._profile_memory(), products.least_bytes + gram_bytes(n, d, 0), held, loadings.least_bytes + held // 3
        )
