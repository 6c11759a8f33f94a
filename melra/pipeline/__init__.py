"""Python workflows: declaring steps, storing their values, and replaying a body."""
