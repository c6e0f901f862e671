"""A whole fit or transform, without scikit-learn."""
