"""Editors that change one value in a file's text, and leave the rest of it as it was."""
