"""The same work, written for each engine.

A module's `WAYS` names its ways to do each shape. A way is a context manager that opens a store in
the current directory and gives `work(size)`, which returns what `check_result` expects. `pipeline`
runs or recovers the chain that is killed, and `sqlite_settings` asks the engine's own connection.
"""

from contextlib import AsyncExitStack, contextmanager


@contextmanager
def opened_on_a_loop(store, make_work):
    """Enters an async context manager, and gives `work(size)` for what `make_work` makes of it."""
    import asyncio  # Here, so that start-up does not pay for it.

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        opened = runner.run(stack.enter_async_context(store))
        try:
            work = make_work(opened)
            yield lambda size: runner.run(work(size))
        finally:
            runner.run(stack.aclose())


def settings_of(execute):
    journal, synchronous, version = (
        execute(query).fetchone()[0]
        for query in ("PRAGMA journal_mode", "PRAGMA synchronous", "SELECT sqlite_version()")
    )
    level = ("OFF", "NORMAL", "FULL", "EXTRA")[synchronous]
    return f"SQLite {version}, journal_mode={journal}, synchronous={level}"
