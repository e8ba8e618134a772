"""Start-up, shutdown, terminal loss and process tuning."""
