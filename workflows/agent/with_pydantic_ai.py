"""pydantic-ai's own loop in a workflow. It needs `pip install pydantic-ai-slim`."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pydantic_ai
from pydantic_ai import (
    Agent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model
from pydantic_ai.models.test import TestModel
from pydantic_ai.models.wrapper import WrapperModel
from scripted import enter_in_ledger, pause_after

import melra

pydantic_ai.BANNER_ENABLED = False  # With its banner comes a check for updates, over the network.


@dataclass
class Request:
    """Messages get new times and ids on a replay, so they go in `self`, which is not recorded."""

    model: Model
    arguments: tuple

    @melra.read(retries=3)
    async def ask_model(self) -> ModelResponse:
        async with self.model.request_stream(*self.arguments) as stream:
            async for event in stream:
                match event:
                    case PartStartEvent(part=TextPart(content=text)) if text:
                        melra.emit("token", text)
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                        melra.emit("token", text)
        return stream.get()


class Recorded(WrapperModel):
    async def request(self, messages, model_settings, model_request_parameters) -> ModelResponse:
        arguments = messages, model_settings, model_request_parameters
        return await Request(self.wrapped, arguments).ask_model()

    def request_stream(self, *arguments, **options):
        raise NotImplementedError("a stream would not be recorded: use Agent.run and engine.follow")


class ModelWithLedger(TestModel):
    """Calls every tool at once, and then answers. Put a real model in its place."""

    @asynccontextmanager
    async def request_stream(self, messages, *arguments):
        enter_in_ledger(f"model, after message {len(messages)}")
        async with super().request_stream(messages, *arguments) as stream:
            yield stream
        await asyncio.sleep(pause_after(stream.get().text or ""))


agent = Agent(Recorded(ModelWithLedger(custom_output_text="Your order is refunded.")))


@melra.mutation(approval=True)
async def pay_back(order: str) -> str:
    enter_in_ledger(f"refund {order}")
    return "refunded"


@agent.tool_plain
async def refund(order: str) -> str:
    """Refunds an order, if a person approves."""
    melra.emit("tool", "refund")
    try:
        return await pay_back(order)
    except melra.Rejected:
        return "a person refused"


@melra.mutation
async def add_ticket(order: str) -> str:
    enter_in_ledger(f"open_ticket {order}")
    return "opened"


@agent.tool_plain
async def open_ticket(order: str) -> str:
    """Tells the warehouse of a fault."""
    return await add_ticket(order)


@melra.workflow
async def chat() -> None:
    history = []
    while (message := await melra.receive("say", "bye")).topic == "say":
        result = await agent.run(message.value, message_history=history)
        history = result.all_messages()
        melra.emit("answer", result.output)
