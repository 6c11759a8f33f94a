"""Linux: the command gets mounts, process ids and a network of its own, and no capabilities.

There is no `--die-with-parent`. It fires when the spawning thread ends, and a change that is under
way is better finished than cut off. Nor is there a `--new-session`: the session that we start has
no terminal, and is how a later owner finds what is still running.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from melra.effects.sandbox.bounds import Bounds

# They hold other programs' sockets, through which a command could have anything done for it.
_SCRATCH, _RUNTIME = ("/tmp", "/var/tmp"), ("/run",)
# Not /tmp, where an entry that is kept could stand in the way of a new one.
TEMPORARY = "/dev/shm"
# Of its private folders, these alone can be written.
VANISHING = (Path("/tmp"), Path(TEMPORARY))
_ALWAYS = (
    *("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/"),
)

Mount = tuple[Path, list[str]]


def arguments(bounds: Bounds) -> list[str]:
    shown = bounds.writable | bounds.readable
    scratch, runtime = (_folders(names) - shown for names in (_SCRATCH, _RUNTIME))
    private, resolver = scratch | runtime, Path(os.path.realpath("/etc/resolv.conf"))
    kept = _entries(private, {*bounds.needed, resolver}) | _entries(scratch, bounds.wanted)
    kept = set(filter(_is_plain, kept - shown))

    def is_in_sight(path: Path) -> bool:
        ruled = private | kept | shown | bounds.hidden
        above = next((each for each in path.parents if each in ruled), None)
        return above not in private | bounds.hidden

    covered = set(filter(is_in_sight, {*bounds.hidden, *_sockets(bounds)}))
    folders = {path for path in covered if path.is_dir()}
    mounts = [
        *((Path(f"/{name}"), [f"--{name}", f"/{name}"]) for name in ("dev", "proc")),
        *(_private(path, bounds) for path in private | {Path(TEMPORARY)}),
        *(_bind("--ro-bind-try", path) for path in kept - bounds.hidden),
        *(_bind("--bind", path) for path in bounds.writable | bounds.held_in_place()),
        *(_bind("--ro-bind", path) for path in bounds.readable),
        *(_cover(path, shown) for path in folders),
        *(_blank(path) for path in covered - folders),
    ]
    mounts.sort(key=lambda mount: len(mount[0].parts))
    # What it was told to put there would be lost when it ends. Better that it is refused.
    frozen = {each.parent for each in _entries(scratch, bounds.named) if not os.path.lexists(each)}
    frozen |= (private - _folders(["/tmp"])) | ({Path("/dev")} - shown)
    return [
        *_ALWAYS,
        *([] if bounds.network else ["--unshare-net"]),
        *(word for _, words in mounts for word in words),
        *(word for path in folders | frozen for word in ("--remount-ro", str(path))),
    ]


def _private(folder: Path, bounds: Bounds) -> Mount:
    real = bounds.backing.get(folder)
    return folder, ["--bind", str(real), str(folder)] if real else ["--tmpfs", str(folder)]


def _bind(how: str, path: Path) -> Mount:
    return path, [how, str(path), str(path)]


def _blank(path: Path) -> Mount:
    # A device cannot be opened on such a mount, so reading it is refused.
    return path, ["--ro-bind", os.devnull, str(path)]


def _cover(folder: Path, shown: frozenset[Path]) -> Mount:
    is_on_the_way = any(folder in path.parents for path in shown)
    return folder, ["--perms", "0111" if is_on_the_way else "0000", "--tmpfs", str(folder)]


def _folders(names: Iterable[str]) -> set[Path]:
    return {Path(os.path.realpath(each)) for each in names if os.path.isdir(each)}


def _entries(folders: set[Path], paths: Iterable[Path]) -> set[Path]:
    """Of those folders, the entries that are or hold one of the paths."""
    return {each for path in paths for each in (path, *path.parents) if each.parent in folders}


def _is_plain(path: Path) -> bool:
    is_there = os.path.isdir(path) or os.path.isfile(path)
    return is_there and not os.path.islink(path) and path.name != ".."


def _sockets(bounds: Bounds) -> Iterator[Path]:
    """A read-only mount does not stop a connection. Those in the workspace are its own affair."""
    names: set[str] = set()
    with suppress(OSError):
        lines = os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()
        names = {line.split(maxsplit=7)[-1] for line in lines if line}
    for path in {Path(os.path.realpath(name)) for name in names if name.startswith("/")}:
        with suppress(OSError):
            if stat.S_ISSOCK(path.stat().st_mode) and not bounds.may_write(path):
                yield path
