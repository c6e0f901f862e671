"""Fit: a summary, the model solved from it, and a record of how both were made."""

from dataclasses import dataclass
from typing import Any

from bigpca.model import Model
from bigpca.options import Options
from bigpca.shards import check_complete
from bigpca.solvers.covariance import solve
from bigpca.summary import Summary


@dataclass(frozen=True)
class FitInfo:
    """How a fit ran."""

    solver: str
    backend: str
    kernel: str
    """"none" if the input was a summary."""
    precision: str
    """The narrowest arithmetic in the result: "int16", "float32" or "float64"."""
    passes: int
    """The times that the data was read: 0 for a summary, 2 if the first pass was not precise enough."""
    rows_dropped: int
    seconds: float


@dataclass(eq=False)
class Fit:
    """A summary with the options to solve it by. It is solved when the model is first asked for."""

    summary: Summary
    """It may be on a GPU, where the next batch is added to it without a transfer."""
    options: Options
    info: FitInfo
    solved: Model | None = None

    @property
    def model(self) -> Model:
        if self.solved is None:
            check_complete(self.summary.shards)
            self.solved = solve(self.summary, self.options)
        if self.solved is None:
            raise ValueError(
                f"Earlier rows were summarized with {self.summary.precision} products, too coarse for the axes "
                'now asked for. Fit those rows again with precision="float64".'
            )
        return self.solved

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"summary": self.summary.to_host()}
