"""The desktop: its screen, pointer and keyboard."""
