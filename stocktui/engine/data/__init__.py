"""Loading of daily bars from files, vendors and samples, and the market rules that apply to them."""
