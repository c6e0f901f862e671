"""Passes over the rows: the one runner, their plans, and what a task does with a partition."""
