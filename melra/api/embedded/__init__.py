"""The engine inside a Python program: `Engine`, `AsyncEngine`, and what they give back."""
