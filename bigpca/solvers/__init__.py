"""From a summary to a model."""
