"""One use case per module, shared by the Python API, the commands and the app."""
