"""One adapter for each kind of operation, behind the protocol in `adapter.py`."""
