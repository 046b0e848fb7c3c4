"""How a command ends when it cannot finish."""

import contextlib
import os
import sys
from collections.abc import Iterator

from sbias.errors import UserError
from sbias.training.team import Stopped

_CLOSED_PIPE = 141  # as a shell reports SIGPIPE


@contextlib.contextmanager
def exit_codes() -> Iterator[None]:
    """Ends a command on a user's mistake or a stop, with a few lines and no traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}\nOnce that is put right, run the same command again.")
    except KeyboardInterrupt:
        print("\nStopped. Run the same command again to go on.", file=sys.stderr)
        sys.exit(130)
    except Stopped as reason:
        print(f"Saved and stopped ({reason}). The same command resumes.", file=sys.stderr)
        sys.exit(143)


@contextlib.contextmanager
def until_reader_leaves() -> Iterator[None]:
    """Ends quietly on `| head`. Not for training, where a broken pipe can be a failed save."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        sys.exit(_CLOSED_PIPE)
