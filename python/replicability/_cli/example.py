"""`replicability example` writes a tutorial's files to the current folder."""

from argparse import Namespace

from replicability._cli.terminal import say, show
from replicability.datasets._examples import EXAMPLES, write_example


def run(options: Namespace) -> None:
    if options.name is None:
        for name, example in EXAMPLES.items():
            show(f"{name:<10}{example.about}")
        return
    files = ", ".join(map(str, write_example(options.name)))
    say(f"Wrote {files}: {EXAMPLES[options.name].about}.")
