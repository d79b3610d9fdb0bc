"""A function for the runtime in runtime.py."""

from typing import Any


def main(call: dict[str, Any]) -> str:
    """Say which function was called, and how."""
    name = call["load"]["FunctionMetadata"]["name"]
    return f"Hello from {name}, in a custom runtime: {call['method']} {call['url']}\n"
