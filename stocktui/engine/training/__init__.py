"""The stage graph, fold jobs, executors, and inference from saved models."""
