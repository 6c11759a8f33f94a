"""The record of the hosts on which a worker has started. Each has a stream of the store's own."""

from melra.core.events import HostSeen
from melra.log import codec
from melra.log.projections import host_label, own_stream
from melra.log.sealing import Keys
from melra.log.store import Reader

HOST_STREAMS = own_stream("host")


def stream_of_host(keys: Keys, host: str) -> str:
    return f"{HOST_STREAMS}{host_label(keys, host)}"


def last_sighting(keys: Keys, reader: Reader, stream_id: str) -> tuple[HostSeen, int] | None:
    """With its time."""
    records = codec.decode_stored(keys, row) if (row := reader.last_event(stream_id)) else None
    if records and isinstance(event := records[-1].event, HostSeen):
        return event, records[-1].at
    return None
