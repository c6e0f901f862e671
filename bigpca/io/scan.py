"""Scan: some data, and how to read it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Names: TypeAlias = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class Scan:
    """What `bigpca.scan` returns. Nothing is read until it is passed to a fit or a transform."""

    data: Any
    columns: Names | None = None
    exclude: Names = ()
    dataset: str | None = None
    format: str | None = None
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    na_values: tuple[str, ...] = ()
    sep: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    encoding: str | None = None
    fill_chunks: bool | None = None
    expected: tuple[str, ...] | None = None
    """The features of the model or the first file, to which these columns are matched by name."""
    like: object = None
    """The first file, if `expected` comes from it."""


def scan(
    data: Any,
    columns: str | Iterable[str | int] | None = None,
    exclude: str | Iterable[str | int] | None = None,
    dataset: str | None = None,
    *,
    format: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    na_values: str | Iterable[str] | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    encoding: str | None = None,
    fill_chunks: bool | None = None,
) -> Scan:
    """Say how to read `data`, and pass the result wherever data is taken.

    Parameters
    ----------
    data : path, URL, glob, folder, a list of them, data frame or array
    columns : names or positions
        The features, in order. "Jan:Dec" is a run of columns, and "gene_*" a pattern. By default they are the one
        list column, or else every numeric column. The other columns are labels, which `keep` can carry along.
    exclude : names or positions
        Columns to leave out of the features.
    dataset : str
        The array to read in a file that holds several: a variable, an HDF5 or Zarr path, or an AnnData layer.
    format : str
        "csv", "parquet" and so on, for files whose names do not say.
    storage_options : dict
        For the fsspec file system of a URL.
    na_values : words
        More words that mean "missing" in CSV.
    sep, decimal, header, skip_rows, skip_footer, encoding
        For CSV files, where detection is unsure or wrong: the separator, the decimal mark, whether the first row
        holds names, the number of lines above that row and below the last, and the text encoding.
    fill_chunks : bool
        Whether the chunks that a Zarr or HDF5 array lacks hold its fill value, or are damage. By default an absent
        Zarr chunk is an error, as are unwritten last rows in HDF5, unless the fill value means "missing".
    """
    if isinstance(data, Scan):
        raise TypeError("This is a scan already. Give all the options in one call.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {decimal!r}.")
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and len(sep.encode()) != 1:
        raise ValueError(f"sep must be one ASCII character, or 'tab', but is {sep!r}.")
    if min(skip_rows or 0, skip_footer or 0) < 0:
        raise ValueError(f"skip_rows and skip_footer must be 0 or more, but are {skip_rows} and {skip_footer}.")
    chosen = None if columns is None else several(columns)
    words = tuple(map(str, several(na_values)))
    return Scan(
        data,
        chosen,
        several(exclude),
        dataset,
        format,
        storage_options,
        words,
        sep,
        decimal,
        header,
        skip_rows,
        skip_footer,
        encoding,
        fill_chunks,
    )


def as_scan(data: Any) -> Scan:
    return data if isinstance(data, Scan) else Scan(data)


def several(items: Any) -> tuple[Any, ...]:
    if items is None:
        return ()
    return tuple(items) if isinstance(items, Iterable) and not isinstance(items, str) else (items,)
