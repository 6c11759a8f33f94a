"""Workflows for the kill campaign that need a browser, a screen, a store or neighbours."""

from crash_tests.adapters import browser, computer, home, memory

_KINDS = (browser, computer, home, memory)
BY_NAME = {each.name: each for kind in _KINDS for each in kind.WORKFLOWS}
