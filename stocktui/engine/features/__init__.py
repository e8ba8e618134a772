"""Features, labels and the look-ahead screen for users' columns."""
