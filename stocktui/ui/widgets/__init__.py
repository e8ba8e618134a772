"""Panel widgets, and the bars of the main screen."""
