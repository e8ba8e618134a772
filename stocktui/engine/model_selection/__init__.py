"""Walk-forward and validation splits, and feature elimination."""
