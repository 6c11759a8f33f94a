"""What the shell and people ask of a stream. Commands are never stored."""

from melra.core.commands.base import *
from melra.core.commands.lasting import *
from melra.core.commands.limits import *
from melra.core.commands.nodes import *
from melra.core.commands.runs import *
from melra.core.commands.schedules import *
from melra.core.commands.subscriptions import *
from melra.core.commands.talking import *
from melra.core.commands.tasks import *
