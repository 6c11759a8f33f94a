"""Power cuts and disk errors, under the production engine, in this process."""

from crash_tests.power.cuts import campaign
from crash_tests.power.disk_errors import disk_error_campaign

__all__ = ["campaign", "disk_error_campaign"]
