"""Prints paragraphs that stay text, whatever a file's labels hold."""

import sys
import textwrap

WIDTH = 88


def say(*paragraphs: str, indent: int = 0) -> None:
    margin = " " * indent
    for paragraph in paragraphs:
        show(textwrap.fill(paragraph, WIDTH, initial_indent=margin, subsequent_indent=margin))


def show(text: str) -> None:
    """Control characters, and those that the terminal cannot encode, appear as escapes."""
    safe = "".join(c if c == "\n" or c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    print(safe.encode(encoding, "backslashreplace").decode(encoding))
