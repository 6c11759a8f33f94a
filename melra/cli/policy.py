"""`melra policy`."""

from pathlib import Path

from melra.cli.arguments import app_option, load_request, request_option
from melra.cli.declaring import command, group
from melra.cli.session import Session


@command()
@request_option
@app_option
def test(session: Session, request: Path | None) -> None:
    """Show what the policy would decide about a request.

    Nothing is stored.

    \b
    melra policy test --request refund.yaml
    """
    from melra.api.views.tasks import assessment_view
    from melra.engine.planner import assess_request

    with load_request(request) as (raw, source):
        assessment = assess_request(session.runtime, raw, source)
    session.show(assessment_view(assessment), lambda screen: screen.assessment(assessment))


@group({"Commands": (test,)})
def policy() -> None:
    """See what the policy allows.

    \b
    melra policy test --request refund.yaml
    """
