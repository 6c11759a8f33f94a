"""What a definition needs beyond the policy."""

from melra.cli.render.screen import Screen
from melra.policy.needs import Needs


def show_needs(screen: Screen, subject: str, needs: Needs) -> None:
    screen.prose((subject, "bold"), " needs more than the policy gives. Its run alone would:")
    for need in needs.in_words():
        screen.say(("  ! ", "bold yellow"), need)
