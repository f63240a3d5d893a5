"""Makes text from a model safe to print, since a terminal obeys control characters."""

from __future__ import annotations


def printable(line: object) -> str:
    """The line, with each character that does not print spelled as `repr` would spell it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(line))
