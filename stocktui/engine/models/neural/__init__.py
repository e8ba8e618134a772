"""The neural networks and their training loop. Only this package imports TensorFlow."""
