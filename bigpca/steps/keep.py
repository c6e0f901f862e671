"""Columns that the user chooses."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from bigpca.core.preparation import State
from bigpca.core.schema import Schema
from bigpca.io.rules.columns import positions
from bigpca.io.scan import Mask, column_choice
from bigpca.steps.base import Selection, Stats


@dataclass(frozen=True)
class Keep(Selection):
    """Keep these columns, after earlier steps have seen them all. They are given as for `bigpca.scan`."""

    columns: Any
    name = "keep"

    def __post_init__(self) -> None:
        chosen: tuple[Any, ...] = column_choice(self.columns, "Keep")
        if chosen and isinstance(mask := chosen[0], Mask):
            chosen = tuple(compress(mask.names or (), mask.flags)) if mask.names or not any(mask.flags) else mask.flags
        if not chosen:
            raise ValueError("Keep must be given at least one column.")
        self._set(columns=chosen)

    def learn(self, schema: Schema, stats: Stats) -> State:
        names = schema.columns or tuple(map(str, range(schema.n_features)))
        masks = {name: Mask(tuple(mask)) for name, mask in schema.masks.items() if name not in names}
        wanted = tuple(
            masks.get(item, item) if isinstance(item, str) else item for item in column_choice(self.columns, "Keep")
        )
        kept = positions(wanted, names, "the input of the step keep")
        if not kept:
            raise ValueError(f"The step keep leaves no column: {self.columns[0]!r} is false for all of them.")
        return {"kept": np.array(kept, np.int64)}
