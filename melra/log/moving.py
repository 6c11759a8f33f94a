"""Moving a store. At no moment can both copies run, or each would run the same steps.

The new copy is filled and verified in a transaction that is committed only once the old one has
been retired. A kill between the two leaves neither able to run, and moving it again mends that.
"""

from contextlib import closing
from dataclasses import replace

from melra.core.events import StoreArrived, StoreAwaited, StoreDelivered, StoreLeft
from melra.core.machines.task import TaskStatus
from melra.errors import LogDamaged, Refused, StoreError
from melra.log import carried, home, keyfile, move_history, shelves, upkeep
from melra.log.journal import Journal
from melra.log.move_history import MoveHistory
from melra.log.opening import Location, create_store, open_journal
from melra.log.projections import STORE_STREAM, own_stream
from melra.log.sqlite.errors import translated
from melra.log.store import EventRow, Reader, Window, Writer, has_moved
from melra.log.transfer import transfer

_RUNNING_TASKS_ASKED = 10_000
# All that a worker leaves in an empty store, if it is started too soon.
_NO_WORK = tuple(map(own_stream, ("host", "limit", "schedule", "subscription")))


def move(source: Location, target: Location) -> upkeep.Report:
    """Gives what verifying the new copy found. Only damage that the old one had can be in it."""
    if str(source) == str(target) or not (source.database or target.database):
        message = f"the store is {source} already. Give --to a place of the other kind"
        raise Refused("copy_target_invalid", f"{message}, or another database")
    with closing(open_journal(source, even_if_moved=True)) as old:
        if not old.is_stored:
            raise Refused("store_missing", f"there is no store to copy at {source}")
        with old.read() as reader:
            past = MoveHistory.read(old.keys, reader)
        if past.left_for not in (None, str(target)):
            raise has_moved(source, past.left_for)
        if not past.left_for:
            past.refuse_unless_current(source)
        carried.unpack_all(old, source.home)
        if target.home != source.home:
            target = replace(target, key_text=keyfile.encode_key(source.key()))
        create_store(target)
        with closing(open_journal(target, even_if_moved=True)) as new:
            with new.read() as reader:
                has_arrived = _holds(reader, past.leaving)
            if past.is_delivered and not has_arrived:
                raise _used_elsewhere(source, target)
            if has_arrived:
                report = upkeep.verify(new)
            else:
                fingerprint = home.fingerprint(target.home)
                host = old.host if target.home == source.home else past.host_of(fingerprint)
                _reserve(old, new, source, target)
                report = _copy(old, new, source, target, StoreArrived(fingerprint, host))
        if not past.is_delivered:
            with old.write(synced=True) as writer:
                move_history.record(old.keys, writer, StoreDelivered())
    return report


def _reserve(old: Journal, new: Journal, source: Location, target: Location) -> None:
    """Or after a kill, runs that had ended could be begun again in the empty target."""
    with new.write(synced=True) as writer, old.read() as reader:
        _refuse_unless_vacant(new, writer, reader, target)
        writer.set_retired(True)
        move_history.record(new.keys, writer, StoreAwaited(str(source)))


def _copy(
    old: Journal, new: Journal, source: Location, target: Location, arrival: StoreArrived
) -> upkeep.Report:
    with new.write(synced=True) as arriving:
        arriving.take_time()
        with old.read() as reader:
            _refuse_unless_vacant(new, arriving, reader, target)
            _refuse_while_running(old, reader)
            extent, had_left = _extent(reader), MoveHistory.read(old.keys, reader).left_for
            expected = _examine_source(old, reader)
            transfer(reader, arriving)
        report = upkeep.examine(new.keys, arriving, upkeep.Report())
        if _findings(report) != _findings(expected) or _extent(arriving) != extent:
            message = f"the copy in {target} did not come out the same, so nothing was moved"
            raise StoreError("copy_failed", f"{message}. Check that server or disk, and try again")
        if target.home != source.home:
            # A change to them from here on has its intent in the old log, which stops the move.
            with translated(target.home):
                shelves.copy(source.home, target.home)
        if not had_left:
            arriving.append([_retire(old, extent, target)])
        move_history.record(new.keys, arriving, arrival)
    return report


def _retire(old: Journal, copied: tuple[int, int], target: Location) -> EventRow:
    with old.write(synced=True) as writer:
        if _extent(writer) != copied:
            raise _in_use("it changed while it was being copied")
        writer.set_retired(True)
        return move_history.record(old.keys, writer, StoreLeft(str(target)))


def _extent(reader: Reader) -> tuple[int, int]:
    """A row that was being committed may have a position before the last."""
    return reader.position(), reader.count_rows()


def _examine_source(old: Journal, reader: Reader) -> upkeep.Report:
    report = upkeep.examine(old.keys, reader, upkeep.Report())
    # A damaged run goes along as it is, or it would hold the whole store back for good.
    if flaw := next((f for f in report.flaws if f.stream is None or f.code != "log_damaged"), None):
        raise LogDamaged(f"nothing was copied, since {flaw.stream or 'the store'}: {flaw.message}")
    return report


def _findings(report: upkeep.Report) -> tuple[int, int, list[str | None]]:
    return report.streams, report.events, [flaw.stream for flaw in report.flaws]


def _refuse_unless_vacant(new: Journal, writer: Writer, source: Reader, target: Location) -> None:
    """It may be empty, or an earlier copy of this very store."""
    past = MoveHistory.read(new.keys, writer)
    work = (s for s in writer.all_streams() if s != STORE_STREAM and not s.startswith(_NO_WORK))
    if not _holds(source, past.leaving) and any(work):
        message = f"{target} holds another store's runs, and is never overwritten"
        raise Refused("copy_target_taken", f"{message}. Name an empty schema or directory")


def _refuse_while_running(old: Journal, reader: Reader) -> None:
    """An outcome that came after the move would have nowhere to go."""
    running = reader.tasks(Window(_RUNNING_TASKS_ASKED, TaskStatus.RUNNING))
    streams = {row.stream for row in running}
    if live := next((each for each in streams if old.is_owned(each, reader)), None):
        raise _in_use(f"a step of {live} is running")


def _holds(reader: Reader, row: EventRow | None) -> bool:
    return row is not None and reader.events(row.stream, row.sequence - 1, 1) == [row]


def _in_use(how: str) -> Refused:
    message = f"the store is in use: {how}. Nothing was moved"
    return Refused("store_in_use", f"{message}. Stop its workers and servers, then try again")


def _used_elsewhere(source: Location, target: Location) -> StoreError:
    return StoreError(
        "store_moved",
        f"{source} was moved to {target} before, and that copy is gone. Another would repeat what "
        "was done there. To recover, `melra log backup` this one: its runs then come back paused",
    )
