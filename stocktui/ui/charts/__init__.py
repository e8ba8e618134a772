"""The data model of charts, and their rendering to terminal cells."""
