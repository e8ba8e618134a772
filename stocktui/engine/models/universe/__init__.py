"""The models of a universe run, other than the networks and the models stacked on them."""
