"""Reading rows from containers and files, and writing results."""
