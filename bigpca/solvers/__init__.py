"""From rows, or their summary, to a model."""
