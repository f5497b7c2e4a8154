"""Mistakes that a user can fix, and how programs report them."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A user's mistake. The message names the file, the place and the fix."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the computer or its GPU ran out of memory. PyTorch raises a `RuntimeError` for it."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    said = isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    return said or isinstance(error, MemoryError)


@contextmanager
def entry_point(program: str) -> Iterator[None]:
    """Run a program's body without library warnings, and exit 2 on a mistake or a failed file."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    gc.set_threshold(100_000, 20, 20)  # Imports make a million objects and no garbage.
    atexit.register(gc.freeze)  # Nor is there any need to collect them on the way out.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            if not sys.warnoptions:
                # Some libraries push their own filters to the front, so filters are not enough.
                warnings.showwarning = lambda *args, **kwargs: None
            yield
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (UserError, OSError) as error:
        print(f"{program}: error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        advice = "Close other programs, lower the batch size, or use another --device."
        print(f"{program}: error: The memory ran out. {advice}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
