"""Planning and training a sweep."""

import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.events import FoldDone
from stocktui.engine.storage.experiment_directory import list_experiments
from stocktui.engine.workflows.experiments import run_experiment
from stocktui.engine.workflows.reevaluation import read_summary
from stocktui.engine.workflows.sweep import create_sweep, list_sweep_runs
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market
from tests.engine.storage.builders import get_trained_stages

SETTINGS = SMALL_MODEL_SETTINGS | {"cache_mb": 100, "models": "rf"}


def test_a_sweep_reuses_stages_keeps_its_rows_and_counts_every_run_as_a_trial(stock):
    config = RunConfig.from_settings(sources=[str(stock)], **SETTINGS)
    with pytest.raises(stocktui.InputError, match="forest_trees"):
        create_sweep(config, {"forest_trees": ["5", "many"]})
    with pytest.raises(stocktui.InputError, match="There is no run 'missing'"):
        create_sweep(config.with_changes(models="lstm-tcn"), {"pretrained": ["none", "missing"]})
    assert list_experiments() == []

    def replace_source(event):
        if isinstance(event, FoldDone):
            simulate_market(720).to_csv(stock, index=False)

    experiment = create_sweep(config, {"forest_trees": ["5", "6", "7"]})
    run_experiment(experiment, replace_source)
    runs = list_sweep_runs(experiment)
    assert [get_trained_stages(run) for run in runs[1:]] == [{(0, "rf")}] * 2
    assert [read_summary(run)["tries"] for run in runs] == [3, 3, 3]
