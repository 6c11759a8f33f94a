"""The child process that talks to the desktop. The engine never imports this package."""
