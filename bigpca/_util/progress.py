"""Progress on stderr: a bar in a terminal or notebook, plain lines in a log, nothing for short work."""

import sys
import threading
import time
from datetime import timedelta
from typing import Any, Self

QUIET_SECONDS = 1.0
LINE_SECONDS = 10.0


class Progress:
    """Counts rows from any thread. `show` is the `progress` option."""

    def __init__(self, label: str, total: int | None, show: bool | str) -> None:
        self.label, self.total = label, total
        self.interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.shown = self.interactive if show == "auto" else bool(show)
        self.done = 0
        self.started = time.monotonic()
        self.due = self.started + QUIET_SECONDS
        self.bar: Any = None
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def advance(self, rows: int) -> None:
        if not self.shown:
            return
        with self.lock:
            self.done += rows
            if (now := time.monotonic()) < self.due:
                return
            if self.interactive:
                self._draw_bar()
            else:
                print(self._line(now - self.started), file=sys.stderr, flush=True)
                self.due = now + LINE_SECONDS

    def _draw_bar(self) -> None:
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(
                desc=self.label,
                total=self.total,
                initial=self.done,
                unit=" rows",
                unit_scale=True,
                leave=False,
            )
        self.bar.update(self.done - self.bar.n)

    def _line(self, seconds: float) -> str:
        rate = self.done / max(seconds, 1e-9)
        if not (self.total and rate):
            return f"{self.label}: {self.done:,} rows, {rate:,.0f} rows/s"
        left = timedelta(seconds=round((self.total - self.done) / rate))
        share = self.done / self.total
        return f"{self.label}: {self.done:,} of {self.total:,} rows ({share:.0%}), {rate:,.0f} rows/s, {left} left"
