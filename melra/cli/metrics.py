"""The worker's option `--metrics`."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from melra.cli.arguments import PORT

if TYPE_CHECKING:
    from melra.api.metrics import Metrics

Address = tuple[str, int]


def _address(context: click.Context, parameter: Any, text: str | None) -> Address | None:
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    return host.strip("[]") or "127.0.0.1", PORT.convert(port, parameter, context)


metrics_option = click.option(
    "--metrics",
    "address",
    metavar="[HOST:]PORT",
    envvar="MELRA_METRICS",
    callback=_address,
    help="Serve /health and Prometheus's /metrics there. HOST is 127.0.0.1 unless it is given.",
)


def serving(address: Address | None) -> AbstractContextManager["Metrics | None"]:
    if address is None:
        return nullcontext()
    from melra.server.metrics import serving_metrics

    return serving_metrics(*address)
