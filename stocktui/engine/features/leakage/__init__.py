"""Screening of users' columns for look-ahead. `screening` is the entry point."""
