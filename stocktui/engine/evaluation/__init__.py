"""Metrics and significance tests on the predictions table, returned as typed results."""
