"""Grading an endpoint from outside. It relies on the interface alone, and on nothing of ours."""
