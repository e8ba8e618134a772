"""Data loading, training, evaluation and backtesting, shared by the commands, the app and the API."""
