"""What decides the rows, features, labels and missing values of any input."""
