"""Stands in for the main script, which multiprocessing runs again in each interpreter that it starts."""

from __future__ import annotations

import os
import sys
import types

# Names the code of a function that is one file, which no import could find.
FILE_VARIABLE = "BIVY_PYTHON_FILE"


def import_file(path: str) -> types.ModuleType:
    os.environ[FILE_VARIABLE] = path
    module = sys.modules["main"] = types.ModuleType("main")
    module.__file__ = path
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, module.__dict__)
    return module


if __name__ == "__mp_main__" and FILE_VARIABLE in os.environ:
    import_file(os.environ[FILE_VARIABLE])
