"""Parsing of price files and DataFrames: `formats` extracts cells, and `reader` converts them to bars."""
