"""Refusing a home on a file system where two processes could each hold the same lock."""

import fcntl
import mmap
import os
import re
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from melra.errors import StoreError
from melra.ranges import Range, RangeLocks

# These are known by name, since they pass a trial: their locks fail only now and then, or only
# against the other side. Docker Desktop's bind mounts are among the first five.
_FROM_A_HOST = re.compile("fakeowner|grpcfuse|osxfs|virtiofs|9p|drvfs|vboxsf|vmhgfs.*|prl_fs.*")
_FROM_A_NETWORK = re.compile(
    "nfs4?|cifs|smb3|smbfs|afpfs|afs|webdav|davfs|ceph.*|glusterfs|lustre|gpfs|beegfs|juicefs"
    "|sshfs|rclone|s3fs|gcsfuse|blobfuse2?|mountpoint-s3"
)
_MOUNTS = Path("/proc/self/mounts")
_ANY_BYTE = Range(0x7FFF0000)


class Mount(NamedTuple):
    point: Path
    kind: str


def mount_of(folder: Path) -> Mount:
    """The folder need not exist. The kind is empty if the system does not tell."""
    folder, kinds = Path(os.path.realpath(folder)), _mounts()
    point = next((each for each in (folder, *folder.parents) if str(each) in kinds), Path("/"))
    return Mount(point, kinds.get(str(point), ""))


def refuse_unfit(home: Path, file: Path) -> None:
    """It creates nothing. Locks are tried on `file`, if that exists."""
    point, kind = mount_of(home)
    name = kind.removeprefix("fuse.")
    # A sandbox such as gVisor or Kata has its own root by these means, and shares it with nobody.
    if _FROM_A_HOST.fullmatch(name) and point != Path("/"):
        raise _unfit(home, f"a folder shared with a virtual machine's host ({kind})")
    if _FROM_A_NETWORK.fullmatch(name):
        raise _unfit(home, f"a network file system ({kind})")
    if file.is_file() and not (_flocks_exclude(file) and _ranges_exclude(file)):
        raise _unfit(home, f"a file system ({kind or 'unknown'}) that has failed a trial")


def try_out(home: Path) -> None:
    """For a home that is about to be used for the first time."""
    trial = home / f".trial-{os.urandom(8).hex()}"  # `tempfile` is slow to import
    trial.touch(mode=0o600, exist_ok=False)
    try:
        trial.write_bytes(b"\0")
        refuse_unfit(home, trial)
        if not _mappings_agree(trial):
            raise _unfit(home, "a file system that cannot share a file's memory")
    finally:
        trial.unlink()


def _flocks_exclude(file: Path) -> bool:
    with open(file, "rb") as first, open(file, "rb") as second:
        try:
            for each in (first, second):
                fcntl.flock(each, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def _ranges_exclude(file: Path) -> bool:
    if not os.access(file, os.W_OK):
        return True  # Nothing can be written, so there is no writer to exclude.
    with (
        closing(RangeLocks(file, writable=True)) as first,
        closing(RangeLocks(file, writable=True)) as second,
        suppress(OSError),
    ):
        return not (first.take(_ANY_BYTE) and second.take(_ANY_BYTE))
    return False


def _mappings_agree(file: Path) -> bool:
    with (
        open(file, "r+b") as first,
        open(file, "r+b") as second,
        suppress(OSError),
        mmap.mmap(first.fileno(), 1) as written,
        mmap.mmap(second.fileno(), 1) as read,
    ):
        written[0] = read[0] + 1
        return read[0] == written[0]
    return False


def _mounts() -> dict[str, str]:
    """The kind at each mount point. A later mount hides an earlier one."""
    with suppress(OSError):
        if sys.platform == "darwin":
            import subprocess

            listed = subprocess.run(["/sbin/mount"], capture_output=True).stdout
            return dict(re.findall(r" on (/.*) \((\w+)", os.fsdecode(listed)))
        rows = re.findall(r"(?m)^\S* (\S+) (\S+)", os.fsdecode(_MOUNTS.read_bytes()), re.ASCII)
        return {re.sub(r"\\(\d{3})", _unescaped, point): kind for point, kind in rows}
    return {}


def _unescaped(octal: re.Match[str]) -> str:
    return chr(int(octal[1], 8))


def _unfit(home: Path, where: str) -> StoreError:
    return StoreError(
        "home_unfit",
        f"{home} is on {where}, where a lock may not keep out a second process, so a step could "
        "run twice. Set MELRA_HOME to a folder on a local disk, or in Docker on a named volume. "
        "If this home has been used, first copy all of it there, while nothing is running",
    )
