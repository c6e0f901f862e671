"""Summaries and models as .npz files: plain arrays and one JSON header, with no pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from bigpca.atomic import atomic_path
from bigpca.fitted import Fit, FitInfo
from bigpca.model import Model
from bigpca.moments import Moments
from bigpca.options import Options
from bigpca.rounding import Rounding
from bigpca.shards import Shard
from bigpca.sources.files import PathLike
from bigpca.summary import Summary

FORMAT_VERSION = 1
DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)
"""What reading raises, depending on which bytes are wrong."""
MOMENT_ARRAYS = ("mean", "mean_low", "scatter")
ROUNDING_ARRAYS = tuple(field.name for field in fields(Rounding))
MODEL_ARRAYS = ("mean", "mean_low", "scale", "column_variances", "axes", "variances")
SAVED_OPTIONS = ("n_components", "whiten", "center", "scale", "missing", "svd_solver", "precision")
"""Those that shape the result. How and where to run is for the machine that loads the file to say."""


def save(item: Summary | Fit, path: PathLike) -> None:
    """Write a summary, or a model with the summary that lets it be continued."""
    summary = (item.summary if isinstance(item, Fit) else item).to_host()
    moments = summary.moments
    header: dict[str, Any] = {
        "kind": "model" if isinstance(item, Fit) else "summary",
        "count": moments.count,
        "weight": moments.weight,
        "precision": moments.precision,
        "dtype": summary.dtype.name,
        "columns": summary.columns,
        "missing": "error",
        "shards": summary.shards,
    }
    arrays = _arrays(moments, "summary", MOMENT_ARRAYS) | _arrays(moments.rounding, "rounding", ROUNDING_ARRAYS)
    if isinstance(item, Fit):
        arrays |= _arrays(item.model, "model", MODEL_ARRAYS)
        header["options"] = {name: getattr(item.options, name) for name in SAVED_OPTIONS}
        header["options"]["random_state"] = None if item.options.random_state is None else item.options.seed
        header["info"] = asdict(item.info)
    text = json.dumps(header, default=lambda scalar: scalar.item())
    with atomic_path(path) as draft, open(draft, "wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, header=text, **arrays)
        file.flush()
        os.fsync(file.fileno())


def load(path: PathLike) -> Summary | Fit:
    with open(Path(path).expanduser(), "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                version = int(archive["format_version"])
                if version <= FORMAT_VERSION:
                    return _decode(json.loads(str(archive["header"])), archive)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a bigpca summary or model, or is damaged: {error}") from None
    raise ValueError(f"{path} has format version {version}, and this bigpca reads up to {FORMAT_VERSION}. Upgrade it.")


def is_saved(path: Path) -> bool:
    """Whether the file is meant to be a summary or a model, and not data. They can be saved under any name."""
    with open(path, "rb") as file:
        return path.suffix.lower() == ".npz" or file.read(4) == b"PK\x03\x04"


def _arrays(holder: object, prefix: str, names: tuple[str, ...]) -> dict[str, Any]:
    return {f"{prefix}_{name}": getattr(holder, name) for name in names}


def _decode(header: dict[str, Any], archive: Mapping[str, np.ndarray]) -> Summary | Fit:
    def arrays(prefix: str, names: tuple[str, ...]) -> dict[str, Any]:
        found = {name: archive[f"{prefix}_{name}"] for name in names}
        d, k = len(archive["summary_mean"]), len(found.get("axes", ()))
        for name, array in found.items():
            if array.shape != {"scatter": (d, d), "axes": (k, d), "variances": (k,)}.get(name, (d,)):
                raise ValueError(f"{prefix}_{name} has shape {array.shape}")
        return found

    moments = Moments(
        count=header["count"],
        weight=header["weight"],
        precision=header["precision"],
        rounding=Rounding(**arrays("rounding", ROUNDING_ARRAYS)),
        **arrays("summary", MOMENT_ARRAYS),
    )
    columns = tuple(header["columns"]) if header["columns"] else None
    shards = tuple(Shard(*shard) for shard in header.get("shards", ()))
    summary = Summary(moments, np.dtype(header["dtype"]), columns, shards)
    if header["kind"] == "summary":
        return summary
    model = Model(columns=columns, **arrays("model", MODEL_ARRAYS))
    return Fit(summary, Options(**header["options"]), FitInfo(**header["info"]), model)
