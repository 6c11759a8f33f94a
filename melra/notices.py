"""Telling the host program what no call of its own would. Unconfigured, it goes to stderr."""

import logging

LOG = logging.getLogger("melra")
