"""The app's child process: its protocol, its client and server, and the functions that it runs."""
