"""Forecasters. `registry.py` lists them by name."""
