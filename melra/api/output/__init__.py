"""What the commands of a run have printed, as named lines."""
