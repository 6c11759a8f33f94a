"""A rename that replaces nothing. Python's own has no such flag."""

import ctypes
import errno
import os
import sys
from contextlib import suppress

_CALL, _NO_REPLACE = ("renameatx_np", 4) if sys.platform == "darwin" else ("renameat2", 1)
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_rename = getattr(ctypes.CDLL(None, use_errno=True), _CALL, None)


def rename_anew(old: str, new: str, *, src_dir_fd: int, dst_dir_fd: int) -> None:
    """Raises FileExistsError if anything has the new name."""
    if _rename:
        if not _rename(src_dir_fd, os.fsencode(old), dst_dir_fd, os.fsencode(new), _NO_REPLACE):
            return
        if (number := ctypes.get_errno()) not in _UNSUPPORTED:
            raise OSError(number, os.strerror(number))
    # Some file systems, such as NFS, lack the flag. There, a look just before is all that there is.
    with suppress(FileNotFoundError):
        os.lstat(new, dir_fd=dst_dir_fd)
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(old, new, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
