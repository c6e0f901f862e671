"""The one pass behind every picture of rows. It needs no plotting library, so workers can run it."""
