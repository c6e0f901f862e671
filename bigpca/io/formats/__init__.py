"""A reader for each file format. `io.files.formats` tells which one a file has."""
