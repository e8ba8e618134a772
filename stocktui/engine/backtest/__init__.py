"""Simulation of trading on stored forecasts, with market rules, fees and taxes."""
