"""Classification of each daily return as real, adjusted or unknown. `decision` is the entry point."""
