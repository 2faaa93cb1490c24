"""The `replicability` command. Numerical libraries load only once the arguments are parsed."""

import gc
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from replicability._cli.arguments import build_parser


def program() -> None:
    """`main` as a process of its own."""
    # A scheduler's stop then ends Stan's chains and removes drafts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing and exiting make and drop a million objects, but hardly any garbage.
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0 on success, 2 on bad input and 130 on Ctrl-C."""
    options = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            import_module(f"{__name__}.{options.command}").run(options)
    except MemoryError:
        _complain("error", "Out of memory. Split the input, or for a batch add --stream.")
        return 2
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        _complain("error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _complain(kind: str, message: object) -> None:
    print(f"replicability: {kind}: {message}", file=sys.stderr)
