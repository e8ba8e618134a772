"""The functions that application-wide actions call."""
