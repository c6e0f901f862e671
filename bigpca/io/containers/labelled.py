"""Moved."""

from bigpca.io.containers.frame import is_frame  # noqa: F401
