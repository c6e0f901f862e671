"""Summaries and models as .npz files: plain arrays and one JSON header, with no pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np

from bigpca._util.atomic import PathLike, atomic_path
from bigpca.core.grid import Coordinate, Grid
from bigpca.core.missing import Gaps, Pairs
from bigpca.core.model import Model
from bigpca.core.moments import Moments
from bigpca.core.rounding import Rounding
from bigpca.core.shards import Shard
from bigpca.core.summary import Summary
from bigpca.engine.result import Fit, FitInfo
from bigpca.io.files.finding import one_file
from bigpca.io.files.urls import Url, reaching, redacted
from bigpca.options import Options

FORMAT_VERSION = 1
DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)
"""What reading raises, depending on which bytes are wrong."""
ARRAYS = {
    "summary": ("mean", "mean_low", "scatter"),
    "rounding": ("step", "noise", "slack"),
    "gaps": ("counts",),
    "pairs": Pairs._fields,
    "model": (
        "mean",
        "mean_low",
        "scale",
        "feature_weights",
        "absent",
        "fill",
        "column_variances",
        "axes",
        "variances",
    ),
}
SAVED_OPTIONS = ("n_components", "whiten", "center", "scale", "missing", "svd_solver", "precision")
"""Those that shape the result. How and where to run is for the machine that loads the file to say."""

Header: TypeAlias = dict[str, Any]
Archive: TypeAlias = Mapping[str, np.ndarray]


def save(item: Summary | Fit, path: PathLike) -> None:
    """Write a summary, or a model with any summary that lets it be continued."""
    rows, summary = (item.rows, item.summary) if isinstance(item, Fit) else (item, item)
    header: Header = {
        "kind": "model" if isinstance(item, Fit) else "summary",
        **{name: getattr(rows, name) for name in ("count", "weight", "columns", "missing")},
        "dtype": rows.dtype.name,
    }
    arrays: dict[str, Any] = {}
    if grid := rows.grid:
        header["grid"] = {"shape": grid.shape, "dims": grid.dims, "coords": {n: c.dims for n, c in grid.coords.items()}}
        for index, (_, values) in enumerate(grid.coords.values()):
            arrays[f"coordinate_{index}"] = values.astype(str) if values.dtype.hasobject else values
    if summary:
        moments = summary.moments.to_host()
        header |= {"precision": moments.precision, "shards": summary.shards, "rows_dropped": moments.rows_dropped}
        pairs = moments.gaps and moments.gaps.pairs
        arrays |= _arrays(summary=moments, rounding=moments.rounding, gaps=moments.gaps, pairs=pairs)
    if isinstance(item, Fit):
        arrays |= _arrays(model=item.model)
        header["options"] = {name: getattr(item.options, name) for name in SAVED_OPTIONS}
        header["options"]["random_state"] = None if item.options.random_state is None else item.options.seed
        header["remainder"] = item.model.remainder
        header["info"] = asdict(item.info)
    text = json.dumps(header, default=lambda scalar: scalar.item())
    with atomic_path(path) as draft, open(draft, "wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, header=text, **arrays)
        file.flush()
        os.fsync(file.fileno())


def load(path: PathLike | Url) -> Summary | Fit:
    path = one_file(path)
    with reaching(path), path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                version = int(archive["format_version"])
                if version <= FORMAT_VERSION:
                    return _decode(json.loads(str(archive["header"])), archive)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a bigpca summary or model, or is damaged: {redacted(error)}") from None
    raise ValueError(f"{path} has format version {version}, and this bigpca reads up to {FORMAT_VERSION}. Upgrade it.")


def _arrays(**holders: object) -> dict[str, Any]:
    return {
        f"{prefix}_{name}": getattr(holder, "components" if name == "axes" else name)
        for prefix, holder in holders.items()
        if holder is not None
        for name in ARRAYS[prefix]
    }


def _read(archive: Archive, prefix: str) -> dict[str, Any]:
    found = {name: archive[f"{prefix}_{name}"] for name in ARRAYS[prefix]}
    d, k = len(archive["summary_mean" if "summary_mean" in archive else "model_mean"]), len(found.get("axes", ()))
    shapes = {"scatter": (d, d), "weights": (d, d), "sums": (d, d), "axes": (k, d), "variances": (k,)}
    for name, array in found.items():
        if array.shape != shapes.get(name, (d,)):
            raise ValueError(f"{prefix}_{name} has shape {array.shape}")
    return {"components" if name == "axes" else name: array for name, array in found.items()}


def _decode(header: Header, archive: Archive) -> Summary | Fit:
    about: dict[str, Any] = {
        "dtype": np.dtype(header["dtype"]),
        "columns": tuple(header["columns"]) if header["columns"] else None,
        "missing": header["missing"],
        "grid": _decode_grid(header["grid"], archive) if "grid" in header else None,
    }
    summary = None
    if header["kind"] == "summary" or "shards" in header:
        shards = tuple(Shard(*shard) for shard in header["shards"])
        summary = Summary(_decode_moments(header, archive), shards=shards, **about)
        if header["kind"] == "summary":
            return summary
    about |= {"count": header["count"], "weight": header["weight"], "remainder": header.get("remainder")}
    model = Model(**about, **_read(archive, "model"))
    weights = None if np.all(model.feature_weights == 1) else model.feature_weights.copy()
    info = FitInfo(**header["info"])
    info = replace(info, columns_left_out=tuple(info.columns_left_out), columns_set_aside=tuple(info.columns_set_aside))
    return Fit(summary, Options(feature_weights=weights, **header["options"]), info, model)


def _decode_moments(header: Header, archive: Archive) -> Moments:
    gaps = None
    if "gaps_counts" in archive:
        pairs = Pairs(**_read(archive, "pairs")) if "pairs_sums" in archive else None
        gaps = Gaps(rows_dropped=header["rows_dropped"], pairs=pairs, **_read(archive, "gaps"))
    return Moments(
        count=header["count"],
        weight=header["weight"],
        precision=header["precision"],
        rounding=Rounding(**_read(archive, "rounding")),
        gaps=gaps,
        **_read(archive, "summary"),
    )


def _decode_grid(header: Header, archive: Archive) -> Grid:
    coords = {
        name: Coordinate(tuple(dims), archive[f"coordinate_{index}"])
        for index, (name, dims) in enumerate(header["coords"].items())
    }
    return Grid(tuple(header["shape"]), header["dims"] and tuple(header["dims"]), coords)
