"""Shows exceptions as the function's author would see them, without the runtime's frames."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback

RUNTIME_DIR = os.path.dirname(os.path.realpath(__file__))

# Set at load. Paths are shown relative to it.
package_root = ""


class LoadError(Exception):
    """A mistake in the package or entrypoint, whose message needs no traceback."""


def describe(error: BaseException) -> str:
    if isinstance(error, LoadError):
        return str(error)
    try:
        summary = traceback.TracebackException.from_exception(error)
        hide_runtime_frames(summary)
        text = "".join(summary.format())
    except Exception:
        # The traceback module imports lazily, and the package may shadow what it needs.
        text = f"{type(error).__name__}: {error}"
    if package_root:
        text = text.replace(os.path.join(package_root, ""), "")
    return text.rstrip()


def hide_runtime_frames(summary: traceback.TracebackException) -> None:
    hidden = (os.path.join(RUNTIME_DIR, "bivy_"), "<frozen importlib", importlib.__file__)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(hidden)]
    for earlier in (summary.__cause__, summary.__context__):
        if earlier is not None:
            hide_runtime_frames(earlier)


def log(error: BaseException) -> None:
    # One write, so that the tracebacks of concurrent calls do not mix.
    with contextlib.suppress(Exception):
        sys.stderr.write(describe(error) + "\n")
