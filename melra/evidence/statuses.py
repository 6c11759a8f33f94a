"""What an HTTP status proves, whether it came to a request, a probe or a page."""

TOO_MANY_REQUESTS = 429
_CUT_SHORT = (408, 499)  # somebody stopped waiting, and the work may have gone on


def was_refused(status: int) -> bool:
    """Any other error may have come from a proxy, or after the work was done."""
    return 400 <= status < 500 and status not in _CUT_SHORT


def was_declined(status: int) -> bool:
    """A refusal of this one request, by a target that works and lets us in."""
    return was_refused(status) and status != TOO_MANY_REQUESTS and not turns_away(status)


def says_try_later(status: int) -> bool:
    return status >= 500 or status in (*_CUT_SHORT, TOO_MANY_REQUESTS)


def turns_away(status: int) -> bool:
    """It tells nothing about the resource, not even that it is missing."""
    return 300 <= status < 400 or status in (401, 403, 407)
