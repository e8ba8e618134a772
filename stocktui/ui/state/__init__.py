"""The application state from which panes are drawn."""
