"""Children that have just been spawned, and that this process is yet to drive."""

from collections import deque
from collections.abc import Callable

from melra.engine.jobs import Job, Wait
from melra.engine.owner import Owner
from melra.log.stream import Stream

_GATHERING_SECONDS = 0.05


class Newborns:
    """Those of a loop begin together, and share their commits. One by one, each child's synced
    commits would hold up the next spawn.
    """

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[str, bool], object], Stream, bool]] = deque()

    def add(self, owner: Owner, child: Stream, is_detached: bool) -> None:
        assert owner.options.adopt
        self._waiting.append((owner.options.adopt, child, is_detached))
        if len(self._waiting) == 1:
            owner.runtime.scheduler.spawn(self._soon())

    def hand_over(self) -> None:
        """As soon as their parent waits, or stops. It is for any thread."""
        while True:
            try:
                adopt, child, is_detached = self._waiting.popleft()
            except IndexError:
                return
            adopt(child.id, is_detached)

    def _soon(self) -> Job[None]:
        yield Wait(None, _GATHERING_SECONDS)
        self.hand_over()
