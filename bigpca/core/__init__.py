"""Plain records, their merges and their saved arrays."""
