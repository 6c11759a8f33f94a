"""The facts that a stream is made of. `type` is the stored name and never changes."""

from melra.core.events.base import *
from melra.core.events.lasting import *
from melra.core.events.limits import *
from melra.core.events.nodes import *
from melra.core.events.runs import *
from melra.core.events.store import *
from melra.core.events.talking import *
from melra.core.events.tasks import *
from melra.core.events.transcripts import *
