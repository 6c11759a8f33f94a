"""The pure core: what may happen next, and what an event means.

    decide(state, command, now) -> events     `decide.py`
    evolve(state, event, at)                  `evolve.py`
    due(state, now) -> work for the shell     `due.py`

`step.py` joins the first two. Nothing here touches a clock, a disk, a random source or a thread.
"""
