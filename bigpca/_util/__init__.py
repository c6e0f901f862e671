"""Helpers that know nothing about PCA."""
