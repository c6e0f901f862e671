"""Where transformed rows go."""
