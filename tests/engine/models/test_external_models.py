"""Models from outside the package, and the user's consent to import them."""

import sys

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stocktui
from stocktui import InputError
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.events import StageDone
from stocktui.engine.models import external
from stocktui.engine.models.registry import list_selectable_models
from stocktui.engine.models.validation import validate_models

MODULE_SOURCE = """
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from stocktui.engine.models.regressor import Regressor

Path("marker").touch()


class Constant(RegressorMixin, BaseEstimator):
    def __init__(self, value=0.0):
        self.value = value

    def fit(self, inputs, target):
        return self

    def predict(self, inputs):
        return np.full(len(inputs), self.value)


class Zero(Regressor):
    def fit(self, fold):
        pass

    def outputs(self, fold, rows):
        return np.zeros((len(rows), len(fold.target_encoder.target_names)))
"""


@pytest.fixture(autouse=True)
def start_process(tmp_path, monkeypatch):
    """Write `user_models.py`, and return a function that resets what a new process would not know."""

    def reset_state():
        sys.modules.pop("user_models", None)
        (tmp_path / "marker").unlink(missing_ok=True)
        external._allowed_paths.clear()
        external.ESTIMATOR_INSTANCES.clear()
        external.find_entry_points.cache_clear()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "user_models.py").write_text(MODULE_SOURCE)
    reset_state()
    yield reset_state
    reset_state()


def get_predicted_returns(run, model):
    return run.predictions().query("model == @model")["pred_return"].to_numpy()


def test_stored_run_and_config_import_nothing_without_consent(
    cli, stock, tmp_path, start_process, monkeypatch
):
    models = "user_models:Constant,user_models:Zero"
    parameter = "model_params.user_models:Constant.value=0.5"
    cli("run", stock, "--models", models, "--preset", "quick", "--set", parameter, "--out", "run")
    run = stocktui.open_run(tmp_path / "run")
    assert (get_predicted_returns(run, "user_models:Constant") > 0).all()
    assert (get_predicted_returns(run, "user_models:Zero") == 0).all()

    start_process()
    for arguments in (
        ["runs"],
        ["attach", "run"],
        ["backtest", "run"],
        ["resume", "run"],
        ["predict", "run"],
    ):
        assert cli(*arguments)[0] == 0
    # Without new bars, `predict` returns the stored forecast. A scenario needs the models.
    assert cli("scenario", "run", "--change", "1%")[0] == 2
    assert cli("run", "--config", "run/config.toml")[0] == 2
    with pytest.raises(InputError, match="STOCKTUI_ALLOWED_MODELS=user_models:Constant"):
        stocktui.scenario(run, "1%")
    assert not (tmp_path / "marker").exists()

    monkeypatch.setenv("STOCKTUI_ALLOWED_MODELS", models)
    forecasts = stocktui.scenario(run, "1%").set_index("model")["pred_return"]
    assert forecasts["user_models:Constant"] > forecasts["user_models:Zero"] == 0
    assert (tmp_path / "marker").exists()


def test_entry_point_is_listed_without_import_and_needs_no_consent(tmp_path, monkeypatch):
    metadata = tmp_path / "user_models-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: user_models\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[stocktui.models]\nconstant = user_models:Constant\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "constant" in list_selectable_models()
    assert not (tmp_path / "marker").exists()
    validate_models(RunConfig.from_settings(models="constant", model_params="constant.value=2"))
    assert (tmp_path / "marker").exists()


def test_instances_equal_their_class_and_are_cached_by_their_parameters(stock, start_process):
    path, events = "sklearn.linear_model:Ridge", []
    first = stocktui.run(
        stock,
        preset="quick",
        models=[Ridge(500), {"weak": Ridge(1)}, path],
        model_params={path: {"alpha": 500}},
    )
    assert get_predicted_returns(first, "Ridge") == pytest.approx(get_predicted_returns(first, path))
    assert get_predicted_returns(first, "Ridge") != pytest.approx(get_predicted_returns(first, "weak"))

    stocktui.run(stock, preset="quick", models=[Ridge(500), {"weak": Ridge(2)}], on_event=events.append)
    reuse = {event.stage: event.reused for event in events if isinstance(event, StageDone)}
    assert (reuse["Ridge"], reuse["weak"]) == (True, False)

    start_process()
    pd.testing.assert_series_equal(stocktui.predict(first)["pred_return"], first.next()["pred_return"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pipeline_ranks_a_universe(tmp_path):
    universe = simulate_universe(14, 12, 500, signal_strength=0.4)
    universe.members.to_csv("members.csv", index=False)
    pipeline = make_pipeline(StandardScaler(), Ridge(1000))
    run = stocktui.run(universe.bars, universe="members.csv", preset="quick", models=pipeline)
    ranking = run.summary()["ranking"]
    assert ranking["model"] == "Pipeline"
    assert ranking["rank_ic"] > 0.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "absent_module:Model"}, "cannot be imported: ModuleNotFoundError"),
        ({"models": "pathlib:Path"}, "must be a subclass"),
        ({"models": [LogisticRegression()]}, "not a scikit-learn regressor"),
        ({"models": {"linear": Ridge()}}, "cannot name an estimator"),
        ({"models": [Ridge()], "model_params": "Ridge.alpah=1"}, "no parameter 'alpah'. It has alpha"),
        ({"models": [Ridge()], "scheduler": "tcp://127.0.0.1:0"}, "Dask workers do not have"),
    ],
)
def test_unusable_models_are_rejected(stock, settings, message):
    with pytest.raises(InputError, match=message):
        stocktui.run(stock, **settings)
