"""Requests that end in a question, and ways to answer it."""

from tests.support.documents import EXIT_0, effect, info


def semantic(question="Is it right?"):
    return {"type": "semantic", "question": question}


def change(*questions, name="a", **more):
    return effect(name, evidence=[EXIT_0, *(questions or [semantic()])], **more)


def read():
    return info(requiredEvidence=[semantic()])


def asked(cli, request):
    task = cli.task(request, "--yes", exit=2)["task"]
    assert task["status"] == "waiting_user"
    return task


def judging(task, verdict, number=0):
    judgement = task["judgements"][number]["judgementId"]
    return "judge", task["id"], "--judgement", judgement, "--verdict", verdict


def task_of(cli, run, node):
    return cli.melra("inspect", run["nodes"][node]["taskIds"][-1])["task"]
