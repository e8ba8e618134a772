"""The command-line interface. Each command imports the engine's heavy modules only when it runs."""
