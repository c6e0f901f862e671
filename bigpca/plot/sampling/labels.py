"""Label columns of any type as text, and what kind of thing that text spells. Columns are Arrow arrays."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.rules.labels import UNTYPED

Kind: TypeAlias = Literal["number", "date", "text"]


def arrow() -> tuple[Any, Any]:
    """pyarrow and its compute module, which only pictures with labels need."""
    return require("pyarrow", "Showing labels", "plot"), require("pyarrow.compute", "Showing labels", "plot")


class Column(NamedTuple):
    values: Any
    """Of a plain type, and null where a label is missing or empty."""
    untyped: bool = False
    """Whether it is text only because its format has no types. Other text is a name, even if it is "7"."""

    @classmethod
    def of(cls, values: Any, untyped: bool = False) -> "Column":
        pa, compute = arrow()
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        kind = values.type
        if pa.types.is_floating(kind):
            values = values.cast(pa.float32()) if kind == pa.float16() else values
            values = compute.if_else(compute.is_finite(values), values, None)
        elif pa.types.is_timestamp(kind) and kind.tz:
            values = compute.local_timestamp(values)
        elif pa.types.is_boolean(kind):
            values = compute.if_else(values, "True", "False")
        elif kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
            values = values.cast(pa.string())
        elif getattr(kind, "extension_name", "").startswith("pandas."):  # periods and intervals
            texts = pa.array(list(map(str, values.drop_null().to_pandas())), pa.string())
            values = compute.replace_with_mask(pa.nulls(len(values), pa.string()), values.is_valid(), texts)
        elif not cls(values).is_ordered:
            values = pa.array([_spelled(value) for value in values.to_pylist()], pa.string())
        if values.type == pa.string():
            values = compute.if_else(compute.is_in(values, pa.array(["", "NA"] if untyped else [""])), None, values)
        return cls(values, untyped)

    @classmethod
    def named(cls, labels: Labels, name: str) -> "Column":
        return cls.of(labels[name], labels.schema.field(name).metadata == UNTYPED)

    @classmethod
    def of_texts(cls, texts: np.ndarray, untyped: bool = False) -> "Column":
        return cls(arrow()[0].array(texts, "string"), untyped)

    @property
    def is_ordered(self) -> bool:
        """Whether its type is one of numbers or dates."""
        types, kind = arrow()[0].types, self.values.type
        tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_date, types.is_timestamp)
        return any(test(kind) for test in tests)

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.values.take(rows), self.untyped)

    def texts(self) -> np.ndarray:
        """An array of str, with None for a missing label."""
        return self.values.cast("string").to_numpy(zero_copy_only=False)

    def kind(self) -> Kind | None:
        """None if nothing tells, since every label is missing."""
        if arrow()[0].types.is_temporal(self.values.type):
            return "date"
        texts = self.values.drop_null().cast("string")
        if not len(texts):
            return None
        kinds: list[Kind] = ["date", "number"] if self.untyped or self.is_ordered else ["date"]
        for kind in kinds:
            with suppress(ValueError):
                parsed(texts[:1], kind)  # a cast does not stop at the first text that fails
                parsed(texts, kind)
                return kind
        return "text"


def parsed(texts: Sequence[str | None] | np.ndarray, kind: Kind) -> np.ndarray:
    """Numbers, or ISO dates as milliseconds since 1970, with NaN for missing ones. Anything else is a ValueError."""
    pa, compute = arrow()
    column = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    if kind == "number":
        numbers = compute.replace_substring(column, ",", ".", max_replacements=1).cast(pa.float64())
        return numbers.to_numpy(zero_copy_only=False)
    column = compute.replace_substring_regex(column, r"^(\d{4}-\d\d)$", r"\1-01")
    column = compute.replace_substring_regex(column, r"(\.\d{6})\d+", r"\1")
    zoned = compute.any(compute.match_substring_regex(column, r":\d\d[\d.]*[Z+-]")).as_py()
    times = column.cast(pa.timestamp("us", "UTC" if zoned else None))
    return times.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1000


def _spelled(value: object) -> str | None:
    return None if value is None else value.decode(errors="replace") if isinstance(value, bytes) else str(value)
