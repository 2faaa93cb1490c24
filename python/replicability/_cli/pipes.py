"""A reader that stops early, as `head` does, must not cost the command its files."""

import errno
import os
from typing import TextIO

CLOSED = (errno.EPIPE, errno.EINVAL)
"""Windows reports a closed pipe as an invalid argument."""


def write_line(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        if error.errno not in CLOSED:
            raise
        # The stream is flushed again at exit, so it has to lead somewhere.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, stream.fileno())
        os.close(nowhere)
