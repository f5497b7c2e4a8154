"""Import this to have the user told why the first run after installing pauses."""

from numba.core import event

from mmfauna_data.progress import notice


class _Announcer(event.Listener):
    """Speaks once, if one of our kernels has to be compiled because none is on disk."""

    spoken = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.spoken and compiling.data["dispatcher"].__module__.startswith("glvm_det."):
            self.spoken = True
            notice("Compiling for this processor. Later runs start faster.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
