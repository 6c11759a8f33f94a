"""A machine from power-on, and every moment at which it could have lost power."""

import json
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from crash_tests.power.device import Device
from crash_tests.power.medium import ROOT, File, Medium, Slot
from crash_tests.power.mirror import Mirror
from crash_tests.world import provider
from melra import Engine

# A command writes to the ledger, which is outside its workspace.
_POLICY = {
    "sandbox": "off",
    "allowedCommands": ["tee"],
    "preapproved": [{"capability": "*", "target": "*"}],
}


class Record(NamedTuple):
    """What is known outside the machine, and so outlasts a cut."""

    moves: tuple  # those that the operator has yet to see through
    ledger: tuple[str, ...] = ()
    acknowledged: tuple[int, bytes] | None = None  # the run's last event when a call last returned
    may_end_early: bool = False


class Moment(NamedTuple):
    label: str
    medium: Medium
    record: Record

    def landed(self):
        """How often each effect has landed. A file change is `+name` or `-name`."""
        changes = self.medium.synced_changes + self.medium.unsynced_changes
        named = (("+" if inode else "-") + s.name for each in changes for s, inode in each.items())
        return Counter((*self.record.ledger, *named))


def just_after_effects(moments, effects):
    """The first moment at which each of the effects had landed."""
    counts = [sum(landed[each] for each in effects) for landed in map(Moment.landed, moments)]
    return [moments[at] for at in range(1, len(moments)) if counts[at] > counts[at - 1]]


class Site:
    """`disk` loses power. The ledger stands for a remote service, and does not."""

    def __init__(self, root):
        self.disk = root / "disk"
        self.home = self.disk / "home"
        self.workspace = self.disk / "work"
        self.ledger = root / "ledger"
        self.policy = root / "policy.json"
        self.policy.write_text(json.dumps(_POLICY))
        self.provider = None  # the address of a service that keeps its effects in the ledger

    def land(self, effect):
        with self.ledger.open("a") as ledger:
            print(effect, file=ledger)

    def has_landed(self, effect):
        return effect in self.ledger.read_text().splitlines()


@contextmanager
def scratch_site():
    memory = Path("/dev/shm")
    with tempfile.TemporaryDirectory("", "melra-power-", memory if memory.is_dir() else None) as at:
        site = Site(Path(at).resolve())
        with provider.serving(site.land, site.has_landed) as site.provider:
            yield site


def first_moment(workload):
    """A workspace with the workload's files, and no home yet."""
    medium = Medium()
    for path, text in {"work": None, **{f"work/{p}": t for p, t in workload.given.items()}}.items():
        inode, names = ROOT, path.split("/")
        for name in names:
            if (slot := Slot(inode, name)) not in medium.names:
                medium.names[slot] = medium.create(is_directory=True)
            inode = medium.names[slot]
        if text is not None:
            medium.files[inode] = File(text.encode())
    return Moment("the start", medium, Record(workload.moves))


class Machine:
    def __init__(self, site, mirror, record, defect):
        self.site = site
        self.record = record
        self.moments = []
        self.device = Device(mirror, self._note, self._notice_effects, defect)
        self._mirror = mirror
        self._engines = []
        self._ledger_size = site.ledger.stat().st_size

    @property
    def engine(self):
        if not self._engines:
            self.add_engine()
        return self._engines[0]

    def add_engine(self):
        site = self.site
        self._engines.insert(0, Engine(site.home, workspace=site.workspace, policy=site.policy))

    def switch_engine(self):
        """Goes over to the other of two engines that are open on the store."""
        self._engines.reverse()
        if len(self._engines) < 2:
            self.add_engine()

    def close_engines(self):
        while self._engines:
            self._engines.pop().close()

    def mark(self, label, **news):
        with self.device.lock:
            self._notice_effects()
            self._mirror.look()
            self.record = self.record._replace(**news)
            self._note(label)
            return self.moments[-1]

    def landed(self):
        with self.device.lock:
            self._mirror.look()
            return self._now("now").landed()

    def _notice_effects(self):
        if (size := self.site.ledger.stat().st_size) != self._ledger_size:
            self._ledger_size = size
            self._mirror.look()
            self._note("after an effect")

    def _note(self, label):
        self.moments.append(self._now(label))

    def _now(self, label):
        # The ledger is read after the look, so that nothing on the disk is newer than it.
        ledger = tuple(self.site.ledger.read_text().splitlines())
        return Moment(label, self._mirror.medium.copy(), self.record._replace(ledger=ledger))


@contextmanager
def powered(site, medium, record, checkpoint_pages, defect=None):
    site.ledger.write_text("".join(f"{effect}\n" for effect in record.ledger))
    with closing(Mirror(site.disk, medium)) as mirror:
        machine = Machine(site, mirror, record, defect)
        with machine.device.installed(checkpoint_pages):
            try:
                yield machine
            finally:
                machine.close_engines()
