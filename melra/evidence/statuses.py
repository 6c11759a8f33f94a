"""What an HTTP status proves, whether it came to a request, a probe or a page."""


def was_refused(status: int) -> bool:
    """Any other error may have come from a proxy, or after the work was done."""
    return 400 <= status < 500 and status != 408


def says_try_later(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def turns_away(status: int) -> bool:
    """It tells nothing about the resource, not even that it is missing."""
    return 300 <= status < 400 or status in (401, 403, 407)
