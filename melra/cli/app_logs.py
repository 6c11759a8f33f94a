"""What `logging` does under the command, for an app that has not set it up for itself."""

import logging
import sys

from melra.cli.text import printable, silence
from melra.evidence.redaction import scrub
from melra.shown import timestamp

# At INFO these log whole URLs, and a webhook's is a secret.
_KEPT_QUIET = ("httpx", "httpx2")


class _ToStderr(logging.Handler):
    """Each line begins with its place, so that none can pass for one of ours."""

    def emit(self, record: logging.LogRecord) -> None:
        run, node, attempt = (
            getattr(record, f"melra_{name}", None) for name in ("run_id", "node_id", "attempt")
        )
        place = (timestamp(int(1000 * record.created)), run, node, attempt and f"attempt {attempt}")
        lead = " ".join(filter(None, (*place, record.levelname, f"{record.name}: ")))
        try:
            text = printable(scrub(self.format(record)), multiline=True)
            lines = (printable(lead) * bool(run or node or attempt) + x for x in text.split("\n"))
            print("\n".join(lines), file=sys.stderr, flush=True)
        except OSError:
            silence(sys.stderr)
        except Exception:
            self.handleError(record)


def set_up_unless_the_app_has() -> None:
    """Steps' lines are then kept from INFO up. As in any program, warnings go to stderr too.

    With no handler, `logging.info` would add one of its own, which prints every line as it is.
    """
    root = logging.getLogger()
    has_an_app = "melra.pipeline.decorators" in sys.modules
    if not has_an_app or root.handlers or root.level != logging.WARNING:
        return
    root.setLevel(logging.INFO)
    for logger in map(logging.getLogger, _KEPT_QUIET):
        logger.setLevel(logger.level or logging.WARNING)
    root.addHandler(_ToStderr(logging.WARNING))
