"""Greets the caller: curl "$BIVY_ROUTER_ADDR/python?name=Ada"."""

from typing import Any


def main(request: Any) -> dict[str, str]:
    """Answer with JSON."""
    return {"greeting": f"Hello, {request.args.get('name', 'world')}!"}
