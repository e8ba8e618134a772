"""Results as sentences, tables, SVG and HTML."""
