"""What a model is told about the tools as a whole, when it connects."""

_ALWAYS = """\
MELRA carries out operations under a policy, each at most once, and proves what came of them.
1. Plan with melra_plan. Give a unique requestKey, so that a repeat finds the same task.
2. Declare evidence. A change needs requiredEvidence that shows that it worked; file changes bring \
their own.
3. If the task is awaiting_approval, show the person the operation. Pass its approval to \
melra_execute only if they agree.
4. Read the status. Only verified_success is success. partial means that it ran and the evidence \
did not hold. policy_blocked is final: do not work around it.
5. Never retry doubt. After recovery_required, a timeout or a lost connection, the change may have \
happened. Do not plan it again: read melra_task_status, and give the person the commands in `next`.
For several steps, use melra_workflow_plan, then melra_workflow_advance until it ends or waits.\
"""
_ABOUT_ORDINARY_NAMES = """
read_file, run_command and their kin plan and execute in one call. If one answers \
approval_required, ask the person, and then call approve.\
"""
_ABOUT_ENFORCED_MODE = """
Here you cannot approve or judge, and there is no phrase. The person approves with `melra approve` \
or in `melra console`; then execute or advance again with no approval.\
"""


def instructions(*, ordinary_names: bool, enforced: bool) -> str:
    return (
        _ALWAYS
        + (_ABOUT_ORDINARY_NAMES if ordinary_names else "")
        + (_ABOUT_ENFORCED_MODE if enforced else "")
    )
