"""Validation and repair of one symbol's raw rows. `pipeline` turns them into `Bars`."""
