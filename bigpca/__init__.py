"""Exact principal component analysis for data of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bigpca.api import load, summarize
    from bigpca.core.summary import Summary
    from bigpca.estimator import PCA
    from bigpca.io.scan import scan

__version__ = "0.1.0"
__all__ = ["PCA", "Summary", "load", "scan", "summarize"]

_HOMES = {"PCA": "estimator", "Summary": "core.summary", "load": "api", "scan": "io.scan", "summarize": "api"}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("bigpca.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'bigpca' has no attribute {name!r}")
    return getattr(import_module(f"bigpca.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
