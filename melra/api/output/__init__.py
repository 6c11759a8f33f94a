"""What the commands of a run have printed and its steps have logged, as named lines."""
