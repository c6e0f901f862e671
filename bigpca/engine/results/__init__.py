"""What people take from a model: tables, turned models, and files with a row for each input row."""
