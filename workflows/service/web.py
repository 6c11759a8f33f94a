"""The web process. It records orders, and has none of the code that fulfils them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, PositiveInt

import melra

engine = melra.AsyncEngine()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with engine:
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(melra.MelraError)
async def unavailable(request: Request, error: melra.MelraError) -> JSONResponse:
    if error.code != "database_unreachable":
        raise error
    return JSONResponse({"detail": "send the same request again"}, 503)


class Order(BaseModel):
    customer: str
    card: str
    sku: str
    count: PositiveInt


@app.put("/orders/{order_id}", status_code=202)
async def place(order_id: UUID, order: Order) -> dict[str, str]:
    """The client chooses the id, so one that got no reply can send the same request again."""
    fields = {"id": str(order_id), **order.model_dump()}
    try:
        handle = await engine.enqueue("flows:fulfil", fields, run_id=str(order_id))
    except melra.Conflict:
        raise HTTPException(409, "another order has this id") from None
    return {"id": handle.id}


@app.get("/orders/{order_id}")
async def status(order_id: UUID) -> dict[str, str | None]:
    try:
        run = await engine.get(str(order_id))
    except melra.NotFound:
        raise HTTPException(404, "no order has this id") from None
    # `run.error` is for operators: it names nodes and source files.
    charge = run.result if run.status == "verified_complete" else None
    return {"status": run.status, "charge": charge}
