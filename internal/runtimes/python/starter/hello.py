"""Greets the caller: curl "http://127.0.0.1:4688/hello?name=Ada"."""

from typing import Any


def main(request: Any) -> tuple[str, int, dict[str, str]]:
    """Answer one call. What is printed goes to the function's log."""
    name = request.args.get("name", "world")
    print("greeting", name)
    return f"Hello, {name}!\n", 200, {"Content-Type": "text/plain; charset=utf-8"}
