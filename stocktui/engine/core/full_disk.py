"""Recognition of a full disk, and the error that tells the user how to continue."""

import errno

from stocktui.engine.core.errors import StocktuiError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFullError(StocktuiError):
    """A write failed for lack of space. Its `__cause__` is the `OSError`."""


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS


def build_disk_full_error(cause: BaseException, command: str) -> DiskFullError | None:
    """Return an error that advises running `command`, or None if a full disk did not lead to `cause`."""
    os_error = cause.__cause__ if isinstance(cause, DiskFullError) else cause
    if not is_disk_full(os_error):
        return None
    location = f", so {path} could not be written" if (path := getattr(os_error, "filename", None)) else ""
    return DiskFullError(
        f"The disk is full{location}.\nFinished steps are kept: free space, then run `{command}`."
    )
