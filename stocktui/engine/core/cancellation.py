"""Cooperative cancellation of long-running work."""

from typing import Protocol

from stocktui.engine.core.errors import Cancelled


class Cancel(Protocol):
    """A cancellation flag, such as a `threading.Event`."""

    def is_set(self) -> bool: ...


def raise_if_cancelled(cancel: Cancel | None) -> None:
    """Raise `Cancelled` if `cancel` is set. `None` means that the work cannot be cancelled."""
    if cancel is not None and cancel.is_set():
        raise Cancelled
