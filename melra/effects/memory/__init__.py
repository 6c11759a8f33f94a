"""Facts that are kept between tasks, and found again by their words."""
