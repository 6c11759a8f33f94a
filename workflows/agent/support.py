"""A support agent that streams, takes messages, asks a sub-agent, and refunds with approval."""

from scripted import Reply, enter_in_ledger, stream_reply

import melra

Messages = list[dict[str, str]]


@melra.read(retries=3)
def ask_model(messages: Messages) -> Reply:
    return stream_reply(messages, on_token=lambda token: melra.emit("token", token))


@melra.read
def look_up(order: str) -> str:
    enter_in_ledger(f"look_up {order}")
    return "a kettle, delivered yesterday"


@melra.mutation(approval=True)
def refund(order: str) -> str:
    enter_in_ledger(f"refund {order}")
    return "refunded"


@melra.mutation
def send_receipt(order: str) -> str:
    enter_in_ledger(f"send_receipt {order}")
    return "sent"


def take_turn(messages: Messages, tools: dict) -> str:
    """Calls the model, and the tool that it asks for, until it asks for none."""
    while True:
        reply = ask_model(messages)
        messages.append({"role": "assistant", "content": reply.text})
        if reply.tool is None:
            return reply.text
        melra.emit("tool", reply.tool)
        try:
            result = tools[reply.tool](**reply.arguments)
        except melra.Rejected:
            result = "a person refused"
        messages.append({"role": "tool", "content": result})


@melra.workflow
def researcher(question: str) -> str:
    return take_turn([{"role": "user", "content": question}], {"look_up": look_up})


def research(question: str) -> str:
    """The sub-agent is a run of its own, with its own history and tools."""
    return melra.spawn(researcher, question).result()


@melra.workflow
def chat() -> None:
    tools = {"research": research, "refund": refund, "send_receipt": send_receipt}
    messages: Messages = []
    while (message := melra.receive("say", "bye")).topic == "say":
        messages.append({"role": "user", "content": message.value})
        melra.emit("answer", take_turn(messages, tools))
