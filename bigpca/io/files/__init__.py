"""Finding files, locally and at URLs, and telling when they change."""
