"""Points: the rows that a picture shows, with their scores, colours and names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigpca.core.model import Model
from bigpca.options import Options
from bigpca.plot.prepared import colors
from bigpca.plot.prepared.colors import Coloring
from bigpca.plot.prepared.inputs import Inputs
from bigpca.plot.prepared.text import counted, label_texts
from bigpca.plot.sampling.classes import ROWS_A_CLASS
from bigpca.plot.sampling.density import ROWS_A_TILE
from bigpca.plot.sampling.labels import Column, parsed
from bigpca.plot.sampling.run import Outliers, take_sample
from bigpca.plot.sampling.sample import Rows, Sample
from bigpca.plot.sampling.selection import lowest, sampling_keys, stratified

MOST_POINTS = 30_000
"""Past this, points hide each other, and a 2-D plot shows the density of all the rows."""
MOST_POINTS_3D = 10_000
MOST_NAMED = 60
"""A table of up to this many rows has their names on its points."""
RARE = 0.01
"""A class with a smaller share of the rows is drawn last, and larger."""


@dataclass(frozen=True, eq=False)
class Points:
    model: Model
    components: Sequence[int]
    sample: Sample
    """With what is known of all the rows."""
    rows: Rows
    n_even: int
    """How many of `rows` are an even sample. The others were added so that they can be seen."""
    coloring: Coloring
    may_name: bool

    @property
    def is_complete(self) -> bool:
        return len(self.rows.numbers) == self.sample.n_rows

    @property
    def caption(self) -> str:
        if self.is_complete:
            return f"All {self.sample.n_rows:,} rows"
        added = len(self.rows.numbers) - self.n_even
        even = f"An even sample of {self.n_even:,} of {self.sample.n_rows:,} rows"
        return f"{even}, and {counted(added, 'rare or outlying row')}" if added else even

    @cached_property
    def name_column(self) -> str | None:
        """The first label column that tells nearly all these rows apart, and does not hold measurements."""
        for name, texts in self.rows.labels.items():
            is_numeric = Column.of_texts(texts, untyped=True).kind() == "number"
            is_measured = is_numeric and (np.nan_to_num(parsed(texts, "number")) % 1).any()
            if not is_measured and len(set(texts) - {None}) >= 0.9 * len(texts):
                return name
        return None

    @property
    def has_names_on_points(self) -> bool:
        return self.may_name and self.sample.n_rows <= MOST_NAMED and self.name_column is not None

    @property
    def rare_styles(self) -> np.ndarray:
        """Whether each style is that of a rare class."""
        sizes = np.array([style.n_rows or np.inf for style in self.coloring.styles])
        return (sizes < RARE * self.sample.n_rows) & (sizes <= 5 * ROWS_A_CLASS)

    def short_names(self, chosen: np.ndarray) -> list[str]:
        """Names to stand beside some of the points. They are empty for rows that have none."""
        if self.name_column is None:
            return [""] * len(chosen)
        names = [name or "" for name in self.rows.labels[self.name_column]]
        days = [name[:10] for name in names]
        is_dated = Column.of_texts(self.rows.labels[self.name_column]).kind() == "date"
        names = days if is_dated and len(set(days)) == len(set(names)) else names
        return label_texts((names[at] for at in chosen), 22)

    def fewer(self, size: int, *, remote: bool = False) -> np.ndarray:
        """The positions of an even sample, the outliers, rows of rare classes and, if asked for, remote rows."""
        keys = sampling_keys(self.rows.numbers)
        parts = [lowest(keys, min(size, self.n_even)), *self.rows.outliers()]
        if self.coloring.ticks is None:
            parts.append(stratified(keys, self.coloring.codes, min(ROWS_A_CLASS, 1 + size // 100), size))
        if remote:
            parts.append(stratified(keys, self.sample.density.tiles(self.rows.plane()), ROWS_A_TILE, size // 4))
        return np.unique(np.concatenate(parts))

    def thinned(self, size: int, *, remote: bool = False) -> "Points":
        chosen = self.fewer(size, remote=remote)
        coloring = replace(self.coloring, codes=self.coloring.codes[chosen])
        return replace(self, rows=self.rows.take(chosen), n_even=min(size, self.n_even), coloring=coloring)


def read_points(
    inputs: Inputs,
    model: Model,
    options: Options,
    components: Sequence[int],
    size: int = MOST_POINTS,
    outliers: Outliers | None = None,
) -> Points:
    """Read the data once, and keep an even sample of `size` rows with the rare, remote and outlying ones."""
    check_components(model, components)
    vector, column = inputs.color_vector, inputs.color_column
    sample = take_sample(inputs.source, model, options, components, size, inputs.labels, column, vector, outliers)
    rows = sample.rows
    if vector:
        vector.check_length(sample.n_read)
        coloring = colors.by_label(*vector.read(rows.numbers, sample.dropped), vector.name)
    elif column is not None and sample.colors:
        coloring = colors.by_label(rows.labels[column], sample.colors, column)
    else:
        coloring = colors.plain(len(rows.numbers))
    return Points(model, components, sample, rows, min(size, sample.n_rows), coloring, inputs.names_rows)


def check_components(model: Model, components: Sequence[int]) -> None:
    for component in components:
        if not (isinstance(component, int | np.integer) and 0 <= component < len(model.components)):
            raise ValueError(
                f"There is no component {component!r}: PC1 is 0 in code, and this PCA has {len(model.components)}."
            )
