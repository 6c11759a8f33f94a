"""Stands in for a model's API, and keeps a ledger that the engine knows nothing of."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Reply:
    text: str
    tool: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)


ORDER = {"order": "17"}
# The reply to each last message.
SCRIPT = {
    "Order 17 arrived broken.": Reply("Let me see.", "research", {"question": "Is 17 covered?"}),
    "Is 17 covered?": Reply("Looking it up.", "look_up", ORDER),
    "a kettle, delivered yesterday": Reply("It is covered."),
    "It is covered.": Reply("That is covered, so I will pay you back.", "refund", ORDER),
    "refunded": Reply("Your order is refunded. I will send a receipt.", "send_receipt", ORDER),
    "a person refused": Reply("I am sorry, but I may not pay you back."),
    "sent": Reply("The receipt is on its way."),
    "Thank you!": Reply("You are welcome."),
}


def stream_reply(messages: list[dict[str, str]], on_token: Callable[[str], object]) -> Reply:
    enter_in_ledger(f"model, after: {messages[-1]['content']}")
    reply = SCRIPT.get(messages[-1]["content"], Reply("That is not in my script."))
    for word in reply.text.split():
        on_token(f"{word} ")
        time.sleep(pause_after(word))
    return reply


def pause_after(text: str) -> float:
    """`run.py` has the model stall, so that its kill always lands in the same place."""
    word = os.environ.get("STALL_AFTER")
    return 600 if word and text.endswith(word) else 0.01


def enter_in_ledger(line: str) -> None:
    with open("ledger.txt", "a") as ledger:
        ledger.write(f"{line}\n")
