"""A race: bigpca and its rivals take turns in one process, and each side's error is kept beside its time."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from threadpoolctl import threadpool_info

OURS = "bigpca"


@dataclass(frozen=True)
class Size:
    name: str
    share: float
    """Of the rows that a case has at full size."""
    rounds: int
    pause: float
    """Seconds before each call. Idle BLAS threads spin for a moment, and would slow the next side."""

    def rows(self, full: int, fewest: int = 500) -> int:
        return min(full, max(fewest, int(full * self.share)))

    def pick(self, **by_size: Any) -> Any:
        return by_size[self.name]


SIZES = {size.name: size for size in (Size("tiny", 0.002, 1, 0), Size("quick", 0.2, 5, 0.1), Size("full", 1, 7, 0.2))}


@dataclass(frozen=True)
class Result:
    side: str
    seconds: float
    """The median."""
    error: float | None
    ratio: float | None
    """Its time over bigpca's."""
    target: float | None
    """The ratio to reach at full size."""


@dataclass(frozen=True)
class Race:
    benchmark: Any
    size: Size

    def __call__(
        self,
        ours: Callable[[], Any],
        rivals: Mapping[str, Callable[[], Any] | None],
        *,
        error: Callable[[Any], float | None] = lambda answer: None,
        targets: Mapping[str, float] | None = None,
        sync: Callable[[], Any] = lambda: None,
        before: Callable[[], Any] = lambda: None,
        rounds: int | None = None,
    ) -> dict[str, Result]:
        """Time `ours` against each rival that is not None.

        `error` judges what a side returns. `before` runs untimed ahead of every call, and `sync` waits for a GPU.
        """
        rivals = {name: call for name, call in rivals.items() if call is not None}
        sides = {**rivals, OURS: ours}
        times: dict[str, list[float]] = {name: [] for name in sides}

        def settle() -> None:
            before()
            sync()
            time.sleep(self.size.pause)

        def timed(name: str) -> None:
            started = time.perf_counter()
            sides[name]()
            sync()
            times[name].append(time.perf_counter() - started)

        def rivals_turn() -> None:
            for name in rivals:
                settle()
                timed(name)
            settle()

        errors = {name: error(call()) for name, call in sides.items()}  # this also warms each side
        self.benchmark.pedantic(lambda: timed(OURS), setup=rivals_turn, rounds=rounds or self.size.rounds)
        medians = {name: statistics.median(times[name]) for name in (OURS, *rivals)}
        results = {
            name: Result(
                name,
                seconds,
                None if errors[name] is None else float(errors[name]),
                None if name == OURS else seconds / medians[OURS],
                (targets or {}).get(name),
            )
            for name, seconds in medians.items()
        }
        self.benchmark.extra_info.update(size=self.size.name, blas=blas(), sides=list(map(asdict, results.values())))
        return results

    def note(self, **figures: Any) -> None:
        """Record other figures, such as a rate or a resident set, for the closing table."""
        self.benchmark.extra_info.setdefault("notes", {}).update(figures)


def blas() -> str:
    """The BLAS libraries in this process, with the kernels that they chose."""
    found = {
        f"{info['internal_api']} {info['version']} ({info.get('architecture')}, {info['num_threads']} threads)"
        for info in threadpool_info()
        if info["user_api"] == "blas"
    }
    return "; ".join(sorted(found))
