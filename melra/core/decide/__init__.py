"""`decide`: the events that a command leads to. It reads the state and never changes it.

A person's command that does not apply is refused with an error. A command from the shell that
has been overtaken, such as a dispatch after a cancel, leads to no events.
"""

from collections.abc import Callable
from typing import Any

from melra.core import commands as cmd
from melra.core.decide import (
    admission,
    approvals,
    hosts,
    judging,
    lasting,
    launching,
    limits,
    nodes,
    outcomes,
    programs,
    recovery,
    retry,
    runs,
    schedules,
    talking,
)
from melra.core.events import Event
from melra.core.state import State

_RULES: dict[type[cmd.Command], Callable[[State, Any, int], list[Event]]] = {
    cmd.Claim: recovery.claim,
    cmd.Release: recovery.release,
    cmd.CreateRun: runs.create,
    cmd.Bind: launching.bind,
    cmd.EndDelay: launching.end_delay,
    cmd.Expire: launching.expire,
    cmd.DeclareLimit: limits.declare,
    cmd.LineUp: limits.line_up,
    cmd.ReturnPermits: limits.return_permits,
    cmd.DeclareSchedule: schedules.declare,
    cmd.PauseSchedule: schedules.pause,
    cmd.ResumeSchedule: schedules.resume,
    cmd.RemoveSchedule: schedules.remove,
    cmd.SettleSchedule: schedules.settle,
    cmd.Pin: hosts.pin,
    cmd.RetireHost: hosts.retire,
    cmd.NoteWorker: hosts.note_worker,
    cmd.Move: runs.move,
    cmd.AddNodes: runs.add_nodes,
    cmd.CloseGraph: runs.close_graph,
    cmd.Halt: runs.halt,
    cmd.Resume: runs.resume,
    cmd.Cancel: runs.cancel,
    cmd.Abandon: recovery.abandon,
    cmd.Retry: retry.retry,
    cmd.ReportWaiting: programs.report_waiting,
    cmd.EndMap: programs.end_map,
    cmd.FireTimer: programs.fire_timer,
    cmd.Withdraw: programs.withdraw,
    cmd.ReportBug: programs.report_bug,
    cmd.FailRun: programs.fail,
    cmd.ReportChild: talking.report_child,
    cmd.Post: talking.post,
    cmd.Deliver: talking.deliver,
    cmd.NoteEnd: talking.note_end,
    cmd.PutBack: talking.put_back,
    cmd.NoteEmitted: talking.note_emitted,
    cmd.Log: talking.log,
    cmd.StoreUpdates: talking.store_updates,
    cmd.Continue: lasting.continue_run,
    cmd.DecidePatch: lasting.decide_patch,
    cmd.NoteFork: lasting.note_fork,
    cmd.NotePrecedent: lasting.note_precedent,
    cmd.ReplacePlan: lasting.replace_plan,
    cmd.Inherit: lasting.inherit,
    cmd.Elapse: nodes.elapse,
    cmd.BeginNode: nodes.begin,
    cmd.PrepareNode: nodes.prepare,
    cmd.SkipNode: nodes.prepare,
    cmd.FailNode: nodes.prepare,
    cmd.SkipRequest: admission.skip,
    cmd.BlockNode: nodes.block,
    cmd.Answer: nodes.answer,
    cmd.ReportCheck: nodes.report_check,
    cmd.CreateSoloTask: admission.create_solo_task,
    cmd.CancelSoloTask: admission.cancel_solo_task,
    cmd.PlanTask: admission.plan,
    cmd.StartCall: admission.start_call,
    cmd.Review: admission.review,
    cmd.FailUnstarted: admission.fail_unstarted,
    cmd.Dispatch: admission.dispatch,
    cmd.Approve: approvals.approve,
    cmd.Reject: approvals.reject,
    cmd.Redeem: approvals.redeem,
    cmd.Consent: approvals.consent,
    cmd.ReportResult: outcomes.report_result,
    cmd.ReportRepeatable: outcomes.report_repeatable,
    cmd.ReportFailure: outcomes.report_failure,
    cmd.ReportEvidence: outcomes.report_evidence,
    cmd.Judge: judging.judge,
    cmd.Lapse: judging.lapse,
    cmd.ReportFinding: recovery.report_finding,
    cmd.Resolve: recovery.resolve,
}


def decide(state: State, command: cmd.Command, now: int) -> list[Event]:
    return _RULES[type(command)](state, command, now)
