"""Puts the command's own help into the manual."""

import subprocess
import sys


def on_page_markdown(markdown: str, **_: object) -> str:
    if "<!-- help -->" not in markdown:
        return markdown
    sections = ["# Command reference"]
    for name in ("fit", "batch", "pairs", "meta", "example"):
        words = [sys.executable, "-m", "replicability", name, "--help"]
        sections.append(f"## {name}\n\n```text\n{subprocess.check_output(words, text=True)}```")
    return "\n\n".join(sections)
