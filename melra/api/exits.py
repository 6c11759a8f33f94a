"""The command that ends each wait. No state waits without one."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from shlex import quote
from typing import NamedTuple

from melra import clock
from melra.core.decide.judging import open_judgements
from melra.core.decide.recovery import has_lost_its_result, holds_up_compensation
from melra.core.decide.retry import can_be_retried, partial_changes, unproven_changes
from melra.core.launching import Holdup, holdup, is_enqueued
from melra.core.limits import THE_RUN
from melra.core.machines.node import WAITING, NodeStatus
from melra.core.machines.run import COMPLETE, HALTED, RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Condition, Delegation, Join, Question, Receive
from melra.core.state import Node, State
from melra.core.talking import awaited_children, letter_for
from melra.core.task import Task
from melra.core.values import Mode, describe_host
from melra.engine.secrets import Secrets
from melra.evidence.redaction import scrub

# Whatever is left out is shown once these have been dealt with.
MAX_WAITS_SHOWN = 20
_MAX_CHOICES_SPELLED_OUT = 5
_REPEATS = "fork_would_repeat"


class Exit(NamedTuple):
    command: str
    why: str
    node_id: str | None = None
    task_id: str | None = None
    without_phrase: str | None = None  # for one that holds an approval's phrase
    run_id: str | None = None  # for one that is about a child

    def for_onlookers(self) -> "Exit":
        if self.without_phrase is None:
            return self
        why = "see it on a terminal, decide, and go on"
        return self._replace(command=self.without_phrase, why=why, without_phrase=None)


def exits_of_run(state: State, children: Sequence[State] = ()) -> list[Exit]:
    """Of `children`, what they wait for is spelled out. Any other child is only named."""
    run, name = state.the_run(), quote(state.id)
    resume = _driving_command(state)
    loaded = {each.id for each in children}
    waits = chain(_waits(state, loaded), *(_waits_of_child(each, loaded) for each in children))
    exits = [each for wait in islice(waits, MAX_WAITS_SHOWN) for each in wait]
    match run.status:
        case RunStatus.PLANNED | RunStatus.RUNNING if is_enqueued(state) or _is_held_back(state):
            exits += _ways_to_begin(state)
        case RunStatus.RUNNING if state.in_line:
            exits += _lines(state, *islice(state.in_line, MAX_WAITS_SHOWN))
            exits.append(Exit(resume, "wait for its turn here, unless another process is to go on"))
        case RunStatus.PLANNED:
            exits.append(Exit(resume, "start it"))
        case RunStatus.RUNNING if not run.can_proceed and awaited_children(state):
            why = "drive it and its children here, unless `melra worker` is running"
            exits.append(Exit(resume, f"then {why}" if exits else why))
        case RunStatus.AWAITING_INPUT | RunStatus.AWAITING_APPROVAL if (
            run.receivers or awaited_children(state)
        ):
            exits.append(Exit(resume, "then go on, unless `melra worker` is running"))
        case RunStatus.RUNNING if not run.can_proceed:
            exits.append(Exit(resume, "wait for its timer here, unless `melra worker` is running"))
        case RunStatus.RUNNING:
            exits.append(Exit(resume, "continue it, unless another process is driving it"))
        case RunStatus.SUSPENDED if (fault := run.bug or run.warning) and fault.code == _REPEATS:
            again = fault.message[fault.message.rfind("melra workflow fork ") :]
            why = "if the change is to be made a second time"
            exits += [Exit(f"melra workflow cancel {name}", why), Exit(again, why)]
            exits.append(Exit(resume, "or continue it, once it asks for the change as before"))
        case RunStatus.PAUSED | RunStatus.SUSPENDED:
            exits.append(Exit(resume, f"continue it{_what_file_is(state)}"))
        case RunStatus.RECOVERY_REQUIRED:
            why = f"look at the evidence again{_as_a_worker_does(state)}, or go on after resolving"
            exits.append(Exit(resume, why))
            exits.append(Exit(f"melra workflow abandon {name} --reason TEXT", "give the run up"))
        case _ if can_be_retried(state):
            retry = f"{_mode_prefix(state)}melra workflow retry {name}{app_flag(state)}"
            # Almost any failure may be a mistake in it, which an edit of its file will not mend.
            caveat = "" if run.is_program else "; it keeps the definition as it was"
            how = "without repeating what took effect"
            if count := len(unproven_changes(state)):
                how = f"and make again what was counted as failed, but may have landed ({count:,})"
            exits.append(Exit(retry, f"go on, {how}{caveat}"))
            exits += _repeats(state, retry)[:MAX_WAITS_SHOWN]
    return exits


def _repeats(state: State, retry: str) -> list[Exit]:
    by_node: dict[str, list[Task]] = {}
    for task in partial_changes(state):
        by_node.setdefault(task.place.node if task.place else task.id, []).append(task)
    exits = []
    for name, (task, *others) in by_node.items():
        if others:
            why = f"go on, and run its {len(others) + 1:,} changes that fell short a second time"
            exits.append(Exit(f"{retry} --repeat {quote(name)}", why, name))
        else:
            why = "go on, and run this change a second time"
            exits.append(_for(task, f"{retry} --repeat {task.id}", why))
    return exits


def exits_of_task(state: State, task: Task) -> list[Exit]:
    if state.run and state.run.is_to_continue:
        return []  # Its history is over, and says nothing of how the run stands now.
    drive = _driving_command(state)
    if exits := _decisions(state, task):
        parked_alone = task.status is TaskStatus.RECOVERY_REQUIRED and not (
            state.run or task.questioned
        )
        why = f"look at the evidence again{_as_a_worker_does(state)}"
        return [*exits, _for(task, drive, why)] if parked_alone else exits
    if has_lost_its_result(task):
        blocked = (each for node in state.nodes.values() for each in _wait_of(state, node))
        if supplying := next((each for each in blocked if each.task_id == task.id), None):
            return [supplying]
    if task.id in state.in_line:
        waiting = Exit(drive, "wait for its turn here, unless another process is to go on")
        return [_for(task, *each[:2]) for each in (*_lines(state, task.id), waiting)]
    unfinished = task.status in (TaskStatus.PLANNED, TaskStatus.RUNNING, TaskStatus.VERIFYING)
    if not state.run.has_ended if state.run else unfinished:
        return [_for(task, drive, "go on, unless another process is driving it")]
    return []


def exits_of_node(state: State, node: Node) -> list[Exit]:
    tasks = unfinished_tasks(state, node)
    decisions = filter(None, (_decisions(state, task) for task in tasks))
    return [*chain.from_iterable(islice(decisions, MAX_WAITS_SHOWN)), *_wait_of(state, node)]


def unfinished_tasks(state: State, node: Node) -> Iterator[Task]:
    """To look further at one that has succeeded would unpack it, in a large batch."""
    tasks = map(state.task, state.holder_of(node).task_ids)
    return (task for task in tasks if task.status is not TaskStatus.VERIFIED_SUCCESS)


def exits_after_a_message(state: State) -> list[Exit]:
    run = state.the_run()
    if run.halt or run.status is RunStatus.PLANNED:
        return [each for each in exits_of_run(state) if not each.node_id]
    if not any(letter_for(run, state.nodes[each]) for each in run.receivers):
        return []
    return [Exit(_driving_command(state), "go on, unless another process is driving it")]


def exit_from_interruption(state: State) -> Exit:
    return Exit(_driving_command(state), "settle it from evidence, and go on")


def ways_to_drive(state: State) -> list[Exit]:
    """For one that has work to do, and no process to do it."""
    drive = Exit(_driving_command(state), f"drive it yourself{_what_file_is(state)}")
    if not (state.run and state.run.unattended):
        return [drive]
    return [Exit(_worker_command(state), "start a worker that can drive it"), drive]


def is_overdue(waiting: Node | Task) -> bool:
    """Its time for an answer, a message or a verdict is up, though no driver has said so yet."""
    if isinstance(waiting, Node):
        return waiting.wake_at is not None and waiting.wake_at <= clock.now()
    is_asking = waiting.status is TaskStatus.WAITING_USER
    return is_asking and (it := waiting.questioned) is not None and it.expires_at <= clock.now()


def lost_result_at(state: State, node: Node) -> Task | None:
    """The task whose result the node cannot go on without."""
    is_blocked = node.cannot_tell and node.status is NodeStatus.RECOVERY_REQUIRED
    if not (is_blocked or (node is state.unusable_node and node.task_ids)):
        return None
    source = state.nodes[node.plan.source] if isinstance(node.plan, Condition) else node
    task_id = node.lacks or next(reversed(source.task_ids), None)
    return task if task_id and has_lost_its_result(task := state.tasks[task_id]) else None


def app_flag(state: State) -> str:
    """What a command needs in order to find its code, if one file has all of that."""
    if state.run and state.run.is_unbound:
        return " --app FILE"  # Its caller named a module, which may be anywhere.
    files = {source.path for source in state.sources}
    return f" --app {quote(files.pop())}" if len(files) == 1 else ""


def secrets_wanted(state: State) -> list[str]:
    """Those that whatever drives the run must have in its environment."""
    return [each.name for each in state.the_run().created.secrets if not each.value]


def _is_held_back(state: State) -> bool:
    """One that has yet to get in line does so when it is started."""
    return holdup(state) not in (None, Holdup.TICKET)


def _ways_to_begin(state: State) -> list[Exit]:
    reason = holdup(state)
    exits = _lines(state, THE_RUN) if reason is Holdup.LIMIT else []
    when = {Holdup.DELAY: " after its delay", Holdup.LIMIT: " in its turn"}.get(
        reason or Holdup.CODE, ""
    )
    if not state.the_run().unattended:
        return [*exits, Exit(_driving_command(state), f"start it here{when}; no worker will")]
    where = f" on {describe_host(state.host)}" if state.is_local and state.host else ""
    why = f"have a worker{where} start it{when}, unless one is running{_what_file_is(state)}"
    if names := secrets_wanted(state):
        why += f" with {', '.join(names)} set"
    worker = Exit(_worker_command(state), why)
    return [*exits, worker, Exit(_driving_command(state), f"or start it yourself{when}")]


def _lines(state: State, *holders: str) -> list[Exit]:
    tickets = map(state.tickets.__getitem__, holders)
    names = dict.fromkeys(ticket.demands[ticket.granted].limit for ticket in tickets)
    why = "see who holds the limit, and who is ahead"
    return [Exit(f"melra limits {quote(name)}", why) for name in names]


def _what_file_is(state: State) -> str:
    run = state.run
    return f"; FILE has {run.launch.reference}" if run and run.launch and run.is_unbound else ""


def _waits(state: State, loaded_children: Collection[str]) -> Iterator[list[Exit]]:
    if state.the_run().status not in COMPLETE:
        yield from filter(None, (_decisions(state, task) for task in state.tasks.values()))
    for node in state.nodes.values():
        is_told = isinstance(node.plan, Join) and node.plan.child_id in loaded_children
        if not is_told and (wait := _wait_of(state, node)):
            yield wait


def _waits_of_child(child: State, loaded: Collection[str]) -> Iterator[list[Exit]]:
    is_halted = child.the_run().status in HALTED
    lifting = [Exit(_driving_command(child), f"it is {child.the_run().status}; continue it")]
    for wait in [lifting] if is_halted else _waits(child, loaded):
        yield [each._replace(run_id=child.id) for each in wait]


def _messages(state: State, node: Node, plan: Receive) -> list[Exit]:
    if letter_for(state.the_run(), node):
        return []
    if is_overdue(node):
        return [Exit(_driving_command(state), "its time is up; go on without a message", node.id)]
    topics = dict.fromkeys(each if scrub(each) == each else "TOPIC" for each in plan.topics)
    why = "send it a message"
    if len(topics) > _MAX_CHOICES_SPELLED_OUT:
        topics, why = {"TOPIC": None}, f"{why} on one of: {', '.join(map(scrub, plan.topics))}"
    # Or a topic would be taken for a flag.
    send = "melra workflow send" + " --" * any(each.startswith("-") for each in topics)
    return [Exit(f"{send} {quote(state.id)} {quote(each)} VALUE", why, node.id) for each in topics]


def _wait_of(state: State, node: Node) -> list[Exit]:
    if node.status is NodeStatus.AWAITING_INPUT and isinstance(node.plan, Receive):
        return _messages(state, node, node.plan)
    if node.status in WAITING and isinstance(node.plan, Join):
        why = "see what its child needs"
        return [Exit(f"melra workflow inspect {node.plan.child_id}", why, node.id)]
    if node.status is NodeStatus.AWAITING_INPUT and isinstance(node.plan, Question | Delegation):
        return _answers(state, node)
    if task := lost_result_at(state, node):
        command = f"melra resolve {task.id} --as applied --result JSON"
        return [_for(task, command, f"supply the lost result that {node.id} needs")]
    return _answers(state, node) if node is state.unusable_node and not node.task_ids else []


def _answers(state: State, node: Node) -> list[Exit]:
    def giving(answer: str, why: str) -> Exit:
        pair = quote(f"{node.id}={answer}")
        return Exit(f"{_driving_command(state)} --input {pair}", why, node.id)

    if is_overdue(node):
        return [Exit(_driving_command(state), "its time is up; go on without an answer", node.id)]
    choices = node.plan.choices if isinstance(node.plan, Question) else ()
    # Only a program can make its choices out of what is hidden.
    mask = Secrets(state).for_node(node) if choices and state.the_run().is_program else str
    shown = tuple(scrub(mask(choice)) for choice in choices)
    can_be_shown = shown == choices and all(choice.isprintable() for choice in choices)
    if 0 < len(choices) <= _MAX_CHOICES_SPELLED_OUT and can_be_shown:
        return [giving(choice, "answer") for choice in choices]
    listed = ", ".join(shown)
    return [giving("ANSWER", f"answer with one of: {listed}" if choices else "answer")]


def _decisions(state: State, task: Task) -> list[Exit]:
    if task.status is TaskStatus.AWAITING_APPROVAL and (challenge := task.challenge):
        if state.run and state.run.has_ended:
            return []
        decisions = [
            _for(task, f"melra approve {task.id}", "approve it for later"),
            _for(task, f"melra reject {task.id}", "refuse it"),
        ]
        if challenge.for_operator:
            asking = _for(task, _driving_command(state), "see it on a terminal, decide, and go on")
            return [asking, *decisions]
        drive, phrase = _driving_command(state), quote(f"{challenge.id}:{challenge.phrase}")
        approving = _for(task, f"{drive} --approval {phrase}", "approve it and go on")
        return [
            approving._replace(without_phrase=drive)
            if clock.now() < challenge.expires_at
            else _for(task, drive, "its challenge has expired; get a new one"),
            *decisions,
        ]
    if task.questioned and (unjudged := open_judgements(task)):
        if is_overdue(task):
            return [_for(task, _driving_command(state), "nobody judged it in time; go on")]
        return [
            _for(
                task,
                f"melra judge {task.id} --judgement {each.id} --verdict {verdict}",
                each.question,
            )
            for each in unjudged
            for verdict in ("yes", "no", "cannot_tell")
        ]
    resolve = f"melra resolve {task.id} --as"
    if holds_up_compensation(state, task):
        return [
            _for(task, f"{resolve} applied", "you have undone it yourself"),
            _for(task, f"{resolve} not-applied", "try the undoing afresh"),
            _for(task, f"{resolve} failed", "leave it not undone"),
        ]
    if task.status is TaskStatus.RECOVERY_REQUIRED:
        returned = "; add --result JSON for what it returned" if task.is_step else ""
        again = "; it is then tried afresh" if state.run and not state.run.has_ended else ""
        return [
            _for(task, f"{resolve} applied", f"you know that it took effect{returned}"),
            _for(task, f"{resolve} not-applied", f"you know that it did not{again}"),
            _for(task, f"{resolve} failed", "count it as failed"),
        ]
    return []


def _as_a_worker_does(state: State) -> str:
    is_looked_after = state.to_ask_again and (state.run is None or state.run.unattended)
    return ", as a worker keeps doing" if is_looked_after else ""


def _driving_command(state: State) -> str:
    return _mode_prefix(state) + (
        f"melra workflow resume {quote(state.id)}{app_flag(state)}"
        if state.run
        else f"melra run --task {state.id}{app_flag(state)}"
    )


def _worker_command(state: State) -> str:
    return f"{_mode_prefix(state)}melra worker{app_flag(state)}"


def _mode_prefix(state: State) -> str:
    """An operator's shell seldom has the server's mode, and could not drive without it."""
    return "MELRA_MODE=enforced " if state.origin and state.origin.mode is Mode.ENFORCED else ""


def _for(task: Task, command: str, why: str) -> Exit:
    return Exit(command, why, task.place.node if task.place else None, task.id)
