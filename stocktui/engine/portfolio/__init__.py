"""Conversion of forecasts to target weights, and of target weights to orders."""
