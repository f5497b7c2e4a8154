"""Compiling kernels with numba, and telling the user why a first run pauses."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

from mmfauna_data.progress import notice


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` that releases the GIL, and keeps the machine code on disk where it can."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Neither the install nor the home folder can be written to.
            _listener.message = (
                "Compiling for this processor. To do that only once, set NUMBA_CACHE_DIR to a "
                "folder that you can write to."
            )
            return njit(nogil=True, **options)(function)

    return decorate


class _CompileNotice(event.Listener):
    """Shows one notice, when the first of our kernels is compiled."""

    message = "Compiling for this processor. Later runs start faster."
    shown = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.shown and compiling.data["dispatcher"].__module__.startswith("glvm_det."):
            self.shown = True
            notice(self.message)

    def on_end(self, compiling: event.Event) -> None:
        pass


_listener = _CompileNotice()
event.register("numba:compile", _listener)
