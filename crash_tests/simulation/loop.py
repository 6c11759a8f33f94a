"""The loop on which async steps run. A step pauses its thread where a real one would await."""

from asyncio import CancelledError
from contextlib import suppress

from melra.loops import EventLoop


class Loop(EventLoop):
    can_end = False

    def __init__(self, process):
        super().__init__()
        self._process = process
        self._is_prepared = False

    def prepare(self):
        if not self._is_prepared:
            self._process.need_descriptor()
            self._process.need_thread()
        self._is_prepared = True

    def _wake(self, callback):
        self._process.run(callback)

    def _begin(self, running, function, context):
        def run():
            with suppress(StopIteration, CancelledError):
                context.run(running.complete(function).send, None)
            running.end()

        def cancel():
            thread.interrupt = CancelledError()

        thread = self._process.run(run)
        running.interrupt = cancel
