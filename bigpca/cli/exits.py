"""How a command ends early: with a short message and an exit status, after its files have been cleaned up."""

import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from bigpca.io.files.remote import redacted

EXPLAINED = (ValueError, OSError, MemoryError, ImportError, RuntimeError)
"""What the engine raises with a message for the user. Anything else is a bug, and keeps its traceback."""
CLICKS_OWN = (click.exceptions.Exit, click.Abort, BrokenPipeError)


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is how a batch queue ends a job."""


class QuietGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _sigterm_raised(), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: click.echo(f"Warning: {redacted(message)}", err=True)
                return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:
            number = signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT
            click.echo(f"Stopped by {number.name}.", err=True)
            ctx.exit(128 + number)
        except click.UsageError as error:
            if "://" in error.format_message():
                raise click.UsageError(redacted(error.format_message()), error.ctx) from None
            raise
        except CLICKS_OWN:
            raise
        except EXPLAINED as error:
            if os.environ.get("BIGPCA_TRACEBACK"):
                raise
            raise click.ClickException(redacted(_message(error))) from None


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error) or type(error).__name__


@contextmanager
def _sigterm_raised() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
