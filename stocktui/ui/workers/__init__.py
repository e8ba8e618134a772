"""Background tasks and threads, and polling of the displayed run's journal."""
