"""Errors, paths, hashing, serialization and concurrency utilities that every layer uses."""
