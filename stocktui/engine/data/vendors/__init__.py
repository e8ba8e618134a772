"""Clients for data vendors, and the cache of their downloads."""
