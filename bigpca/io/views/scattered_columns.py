"""Any columns of a table that can read a run of them."""

import numpy as np

from bigpca._util.arrays import Array, namespace
from bigpca.io.base import Table

SPAN_VALUES = 2**21


def is_quick_to_pick(table: Table, columns: np.ndarray | slice) -> bool:
    """Shuffled columns would each be decoded with their neighbours, again for every band."""
    if isinstance(columns, slice) or not table.encoded:
        return True
    return bool(np.count_nonzero(np.diff(columns) < 0) <= 64 + len(columns) // 1000)


def columns_at(table: Table, columns: np.ndarray) -> Array:
    """Dense, in the order given. Those that lie near each other are read together."""
    spans = columns // max(1, SPAN_VALUES // max(1, table.n_rows))
    out = None
    for span in np.unique(spans):
        places = np.flatnonzero(spans == span)
        low, high = int(columns[places].min()), int(columns[places].max()) + 1
        xp = namespace(values := table.read_columns(low, high))
        values = values[:, xp.asarray(columns[places] - low)]
        if len(places) == len(columns):
            return values
        out = xp.empty((table.n_rows, len(columns)), values.dtype, "F") if out is None else out
        out[:, xp.asarray(places)] = values
    return out
