"""Optional libraries."""

from importlib import import_module
from typing import Any


def require(module: str, purpose: str, extra: str = "io") -> Any:
    """The module, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). In bigpca's folder, run: pip install '.[{extra}]'"
        ) from None
