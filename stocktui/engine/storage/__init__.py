"""Run directories, journals, checkpoints, trials and the forward test log."""
