"""Workflows for the kill campaign that need a browser, a screen or a store of their own."""

from crash_tests.adapters import browser, computer, memory

BY_NAME = {each.name: each for kind in (browser, computer, memory) for each in kind.WORKFLOWS}
