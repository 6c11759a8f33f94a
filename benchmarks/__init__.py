"""The measuring tools. docs/performance.md gives their method and their results."""
