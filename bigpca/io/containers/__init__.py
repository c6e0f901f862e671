"""Objects in memory, a module for each kind."""
