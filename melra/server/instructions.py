"""What a model is told about the tools as a whole, when it connects."""

_ALWAYS = """\
MELRA carries out operations under a policy, each at most once, and proves what came of them.
1. Plan with melra_plan. Give each piece of work a new requestKey: a key that is used again finds \
the earlier task, with its earlier result.
2. Declare evidence. A change needs requiredEvidence that shows that it worked; file changes bring \
their own. If you can, add reconciliation: evidence that is false now and true afterwards, which \
settles the change after a crash.
3. If the task is awaiting_approval, show the person the operation that you sent. Only if they \
agree, pass its approvalId and phrase to melra_execute.
4. Read the status. Only verified_success is success. partial means that it ran and the evidence \
did not hold. For policy_blocked, read the detail: mend a mistake of yours, such as missing \
evidence, but never work around the policy or change it.
5. Never retry doubt. After a timeout or a lost connection the change may have happened, so do not \
plan it again: call melra_execute on the same task, which repeats nothing. If it is then \
recovery_required, give the person the commands in `next`. Those are always for a person, not you.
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
