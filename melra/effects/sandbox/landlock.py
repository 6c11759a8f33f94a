"""What a read-only mount does not stop: writing to a named pipe, and connecting to a socket.

Landlock does, as far as this kernel has it. `init.py` loads this, so it imports nothing of ours.
"""

import ctypes
import os

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # on every processor
_ASK_VERSION, _PATH_BENEATH, _ABSTRACT_SOCKETS = 1, 1, 1
_WRITE, _MOVE, _CONNECT = 1 << 1, 1 << 13, 1 << 16
# Before the first, no file could be moved between folders.
FOR_PIPES, FOR_ABSTRACT_SOCKETS, FOR_SOCKETS = 2, 6, 9
_ITS_OWN = (b"/dev", b"/proc", b"/tmp")


def version() -> int:
    return max(0, _system_call(_CREATE_RULESET, None, 0, _ASK_VERSION))


def restrict(writable: list[bytes]) -> None:
    """Sockets that the command itself has made stay open to it, wherever they are."""
    if (known := version()) < FOR_PIPES:
        return
    handled = _WRITE | _MOVE | _CONNECT * (known >= FOR_SOCKETS)
    scoped = _ABSTRACT_SOCKETS * (known >= FOR_ABSTRACT_SOCKETS)
    wish = (ctypes.c_uint64 * 3)(handled, 0, scoped)
    rules = _checked(_system_call(_CREATE_RULESET, wish, ctypes.sizeof(wish), 0))
    granted = dict.fromkeys(_ITS_OWN, _WRITE | _MOVE) | dict.fromkeys(writable, handled)
    for path, rights in granted.items():
        place = os.open(path, os.O_PATH)
        rule = (ctypes.c_uint64 * 2)(rights if os.path.isdir(path) else rights & ~_MOVE)
        ctypes.c_int32.from_buffer(rule, 8).value = place
        _checked(_system_call(_ADD_RULE, rules, _PATH_BENEATH, rule, 0))
        os.close(place)
    _checked(_system_call(_RESTRICT_SELF, rules, 0))
    os.close(rules)


def _system_call(*arguments: object) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return int(ctypes.CDLL(None, use_errno=True).syscall(*words))


def _checked(answer: int) -> int:
    if answer < 0:
        raise OSError(ctypes.get_errno(), "Landlock refused")
    return answer
