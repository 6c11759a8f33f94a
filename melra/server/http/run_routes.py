"""The routes behind a run's page, and behind those of limits, schedules and hosts."""

from melra.api.read_only import ReadOnlyViews
from melra.server.http.looks import Look


def run_looks(views: ReadOnlyViews) -> list[Look]:
    return [
        Look("workflows/{id}/graph", views.graph),
        Look("workflows/{id}/nodes/{node}", views.node),
    ]
