"""Greets the caller: curl "http://127.0.0.1:4688/python?name=Ada"."""

from typing import Any


def main(request: Any) -> dict[str, str]:
    """Answer with JSON."""
    return {"greeting": f"Hello, {request.args.get('name', 'world')}!"}
