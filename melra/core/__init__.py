"""The pure core: what may happen next, and what an event means.

    decide(state, command, now) -> events     `decide/`
    evolve(state, event, at)                  `evolve/`
    follow(state) -> events                   `follow/`, for what needs no command
    due(state, now) -> work for the shell     `due.py`

`step.py` joins the first three. Nothing here touches a clock, a disk, a random source or a thread.
"""
