"""The small eigenproblems."""
