"""The smallest Bivy function."""


def main() -> str:
    """Answer every call with a greeting."""
    return "Hello, world!\n"
