"""A real browser, driven by Playwright."""
