"""Starts the whole service, places orders, and kills the web process and the workers midway.

It uses SQLite in a temporary folder. Given the URL of a scratch PostgreSQL database, it uses that,
and each worker is a host of its own that never comes back.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import httpx
from provider import Provider

HERE = Path(__file__).resolve().parent
ORDERS = [
    {"customer": customer, "card": f"{card}-card", "sku": "tea", "count": count}
    for customer, card, count in [
        *[(customer, "good", count) for count in (1, 2) for customer in ("ada", "bo", "cy")],
        ("di", "bad", 1),
        ("ed", "good", 500),
    ]
]


@contextmanager
def service(env: dict[str, str], listener: socket.socket) -> Iterator[Callable[..., None]]:
    """A web process and two workers, which are killed on the way out. Gives a way to wait."""
    web = ["uvicorn", "web:app", "--fd", str(listener.fileno()), "--log-level", "warning"]
    worker = ["melra", "worker", "--app", "flows.py"]
    with ExitStack() as stack:
        processes, log = [], stack.enter_context(tempfile.TemporaryFile("w+"))
        for argv in (web, worker, worker):
            home = env.get("MELRA_HOME") or stack.enter_context(tempfile.TemporaryDirectory())
            options = {"cwd": HERE, "stderr": log, "pass_fds": [listener.fileno()]}
            argv = [sys.executable, "-m", *argv]
            processes.append(subprocess.Popen(argv, env={**env, "MELRA_HOME": home}, **options))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)

        def until(condition: Callable[[], object]) -> None:
            while True:
                if any(process.poll() is not None for process in processes):
                    log.seek(0)
                    sys.exit(log.read())
                try:
                    if condition():
                        return
                except httpx.TransportError:
                    pass
                time.sleep(0.01)

        yield until


def main(folder: str, provider: Provider, listener: socket.socket, url: str | None) -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("MELRA_")}
    env["SHOP_PROVIDER_URL"] = provider.url
    if url:
        env["MELRA_DATABASE_URL"] = f"{url}{'&' if '?' in url else '?'}schema=shop_{uuid4().hex}"
        env["MELRA_PAYLOAD_KEY"] = secrets.token_urlsafe(32)
        env["SHOP_DATABASE_URL"] = "postgresql+psycopg://" + url.partition("://")[2]
    else:
        env |= {"MELRA_HOME": f"{folder}/home", "SHOP_DATABASE_URL": f"sqlite:///{folder}/shop.db"}
    subprocess.run([sys.executable, HERE / "tables.py"], env=env, check=True)

    address = f"http://127.0.0.1:{listener.getsockname()[1]}/orders/"
    client = httpx.Client(base_url=address, trust_env=False)
    orders = {str(uuid4()): order for order in ORDERS}

    def place() -> bool:
        return all(client.put(key, json=each).raise_for_status() for key, each in orders.items())

    def have_ended() -> bool:
        ends = ("verified_complete", "failed")
        return all(client.get(key).json()["status"] in ends for key in orders)

    with service(env, listener) as until:
        until(place)
        until(lambda: provider.charges)
    print("kill -9 of the web process and both workers; new ones start, and get every order again")
    with service(env, listener) as until:
        until(place)
        until(have_ended)
        for key, order in orders.items():
            charges = sum(each["order"] == key for each in provider.charges)
            said = client.get(key).json()["status"]
            print(f"{order['customer']:3} {order['count']:3} tea  charges: {charges}  {said}")
    print("the provider's calls:", dict(provider.calls))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        main(folder, provider, listener, sys.argv[1] if sys.argv[1:] else None)
        provider.shutdown()
