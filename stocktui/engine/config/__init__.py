"""Settings, presets and paper protocols. `run_config` combines the setting groups into `RunConfig`."""
