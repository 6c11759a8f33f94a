"""A web app with a run for each order: `uvicorn shop:app`. It needs starlette and uvicorn.

    POST /orders/ID            starts the run; a repeated request finds the same one
    POST /orders/ID/paid       the payment provider's webhook, which may come early or twice
    POST /orders/ID/approve    lets it ship
    GET  /orders/ID

A real one would authenticate the webhook and the approver.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import melra


@melra.mutation(approval=True)
async def ship(order_id: str, payment: str) -> str:
    async with await anyio.open_file("shipments.txt", "a") as shipments:
        await shipments.write(f"{order_id}\n")
    return f"shipped against {payment}"


@melra.workflow
async def fulfil(order_id: str) -> str:
    payment = await melra.ask("Has it been paid for?", name="paid", timeout=timedelta(days=3))
    return await ship(order_id, payment)


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
    async with melra.AsyncEngine() as engine:
        await engine.recover()  # takes up the orders that the last process left
        yield {"engine": engine}


def run_id(request: Request) -> str:
    return f"order-{request.path_params['id']}"


async def order(request: Request) -> JSONResponse:
    if request.method == "POST":
        await request.state.engine.start(fulfil, request.path_params["id"], run_id=run_id(request))
    run = await request.state.engine.get(run_id(request))
    result = run.result if run.status == "verified_complete" else None
    return JSONResponse({"status": run.status, "result": result})


async def paid(request: Request) -> JSONResponse:
    payment = (await request.json())["payment"]
    await request.state.engine.answer(run_id(request), "paid", payment, by="webhook")
    return JSONResponse({})


async def approve(request: Request) -> JSONResponse:
    run = await request.state.engine.get(run_id(request))
    if run.status != "awaiting_approval":
        return JSONResponse({"error": f"it is {run.status}"}, 409)
    await request.state.engine.approve(run.waiting[0].task_id, by="manager")
    return JSONResponse({})


async def refused(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, 409 if isinstance(error, melra.Conflict) else 400)


app = Starlette(
    routes=[
        Route("/orders/{id}", order, methods=["GET", "POST"]),
        Route("/orders/{id}/paid", paid, methods=["POST"]),
        Route("/orders/{id}/approve", approve, methods=["POST"]),
    ],
    lifespan=lifespan,
    exception_handlers={melra.MelraError: refused},
)
