"""Folders with a manifest of their own. They keep files whose rows are no longer part of the data."""

import json
from collections.abc import Sequence
from contextlib import suppress

from bigpca.io.files.urls import File

TABLE_LOGS = {
    "_delta_log": "a Delta Lake table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}


def current_files(folder: File, entries: Sequence[File]) -> list[File] | None:
    """The files that the folder's manifest lists, or None if it has none. Raise if it is not read."""
    named = {entry.name: entry for entry in entries}
    if table := _table_kind(named):
        raise ValueError(
            f"{folder} is {table}, which keeps files whose rows were deleted or overwritten. "
            "Get the list of its current files from its own library, and pass that."
        )
    if "dataset_dict.json" in named:
        splits = ", ".join(sorted(name for name, entry in named.items() if entry.is_dir()))
        raise ValueError(f"{folder} is a Hugging Face dataset with several splits. Pass a split's folder: {splits}.")
    if "state.json" in named and "dataset_info.json" in named:
        return _hugging_face_files(folder, named)
    return None


def _table_kind(named: dict[str, File]) -> str | None:
    if "metadata" in named and named["metadata"].is_dir():
        with suppress(FileNotFoundError):
            if any(".metadata.json" in entry.name for entry in named["metadata"].iterdir()):
                return "an Iceberg table"
    if {"snapshot", "manifest", "schema"} <= named.keys():
        return "a Paimon table"
    return next((kind for log, kind in TABLE_LOGS.items() if log in named), None)


def _hugging_face_files(folder: File, named: dict[str, File]) -> list[File]:
    """`save_to_disk` lists them. Later calls of `map` leave caches of the same rows beside them."""
    try:
        with named["state.json"].open("rb") as file:
            listed = [str(item["filename"]) for item in json.load(file)["_data_files"]]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{folder} is a saved Hugging Face dataset, but its state.json is damaged.") from None
    if absent := [name for name in listed if name not in named]:
        raise FileNotFoundError(f"{folder} is a saved Hugging Face dataset, but lacks its file {absent[0]}.")
    return [named[name] for name in listed]
