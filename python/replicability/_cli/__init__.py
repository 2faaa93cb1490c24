"""The `replicability` command. Numerical libraries load only once the arguments are parsed."""

import gc
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module

from replicability._cli.arguments import parse
from replicability._cli.files import inputs_of
from replicability._cli.pipes import write_line
from replicability._core import __version__
from replicability._utils.errors import InputError

SUCCESS = 0
BUG = 1
BAD_INPUT = 2
SIGNALLED = 128
"""Shells report a process that a signal ended as this plus the signal's number."""
STOP_SIGNALS = ("SIGTERM", "SIGHUP")
"""A scheduler sends the first, and a closed terminal the second, which Windows lacks."""
OBJECTS_PER_COLLECTION = 200_000
"""Importing and exiting make and drop a million objects, but hardly any garbage."""


def program() -> None:
    """Runs `main` as a process of its own."""
    stops = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
    # Under nohup a hangup is ignored, and must stay so.
    stops = [stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN]

    def leave(number: int, _frame: object) -> None:
        """Unwinding ends Stan's chains and removes drafts, as it does after Ctrl-C."""
        # A closing terminal sends two hangups, and the second must not cut the clean-up short.
        for stop in stops:
            signal.signal(stop, lambda *_: None)
        sys.exit(SIGNALLED + number)

    for stop in stops:
        signal.signal(stop, leave)
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    code = main()
    gc.freeze()
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on success, 1 on a bug, 2 on bad input and 130 on Ctrl-C."""
    options = parse(sys.argv[1:] if argv is None else argv)
    try:
        from replicability._io.output import guard

        with warnings.catch_warnings(), guard(inputs_of(options)):
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            import_module(f"{__name__}.{options.command}").run(options)
    except MemoryError:
        _complain("error", "Out of memory. Split the input, or for a batch add --stream.")
        return BAD_INPUT
    except (InputError, OSError, ImportError) as error:
        # The user can also mend a path, a full disk or a missing package.
        _complain("error", error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except Exception:
        traceback.print_exc()
        _complain(
            "internal error",
            f"This is a bug in replicability {__version__}. "
            "Please report it with the command and the traceback above.",
        )
        return BUG
    return SUCCESS


def _complain(kind: str, message: object) -> None:
    from replicability._utils.messages import printable

    write_line(printable(f"replicability: {kind}: {message}"), sys.stderr)
