"""One module per pane. Each declares its panels, their layouts and the functions that build their content."""
