"""Validation of model names when training starts, and per-model parameters."""

import shlex
import tomllib

import numpy as np
import pytest
from pydantic import Field

import stocktui
from stocktui.engine.config.base import Settings
from stocktui.engine.config.parsing import format_setting_value, parse_assignments
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.events import Loaded, StageDone
from stocktui.engine.models.base import Model
from stocktui.engine.models.forecast import build_forecast
from stocktui.engine.models.registry import MODELS, ModelEntry
from stocktui.engine.models.validation import parse_model_params, validate_models
from stocktui.engine.storage.run_index import list_runs
from tests.engine.helpers import SMALL_MODEL_SETTINGS, invoke_cli, simulate_market


class ConstantParams(Settings):
    mean_return: float = Field(0.001, lt=1)
    lags: tuple[int, ...] = ()


class ConstantModel(Model):
    params_schema = ConstantParams

    def fit(self, fold):
        self.fitted_mean = self.model_params.mean_return

    def predict(self, fold, rows):
        return build_forecast(rows, mean=self.fitted_mean + self.model_params.mean_return)


@pytest.fixture(autouse=True)
def register_plugin(monkeypatch):
    monkeypatch.setitem(MODELS, "my-model", ModelEntry(f"{__name__}:ConstantModel", "A constant return"))


def test_toml_assignments_and_keywords_give_the_same_config():
    expected = RunConfig.from_settings(model_params={"my-model": {"mean_return": 0.002, "lags": [1, 5]}})
    assert parse_model_params("my-model", expected) == ConstantParams(mean_return=0.002, lags=(1, 5))
    assignments = ["model-params.my-model.lags=1,5", "model_params.my-model.mean-return=0.002"]
    for values in (
        tomllib.loads("[model_params.my-model]\nlags = [1, 5]\nmean_return = 0.002"),
        parse_assignments(assignments),
        tomllib.loads(expected.to_toml()),
        {"model_params": format_setting_value(expected.model_params)},
        parse_assignments(shlex.split(expected.to_command_line())[-1:]),
    ):
        assert RunConfig.from_settings(**values) == expected


def test_a_dotted_name_changes_only_its_own_parameter():
    config = RunConfig.from_settings(model_params={"my-model": {"mean_return": 0.002, "lags": 3}})
    for text, lags in (("4", (4,)), ("", ())):
        params = parse_model_params("my-model", config.with_changes(**{"model_params.my-model.lags": text}))
        assert params == ConstantParams(mean_return=0.002, lags=lags)


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("models", "nope", "there is no model 'nope'. Choose from linear"),
        ("models", "selection", "there is no model 'selection'"),
        ("model_params.nope.key", 1, "there is no model 'nope'"),
        ("model_params.my-model.lag", 1, "no parameter 'lag'. Choose from mean_return, lags"),
        ("model_params.linear.alpha", 1, "linear has no parameter 'alpha'"),
        ("model_params.my-model.mean_return", 2, "model_params.my-model.mean_return: .* less than 1"),
        ("model_params.lags", 1, "expected MODEL.KEY=VALUE"),
        ("model_params", 5, "expected MODEL.KEY=VALUE"),
    ],
)
def test_invalid_names_and_parameters_are_rejected(name, value, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_models(RunConfig.from_settings(**{name: value}))


@pytest.mark.parametrize(
    "arguments",
    [
        "app demo --models nope",
        "run demo --models nope --detach",
        "audit demo --models nope",
        "reproduce lstm-tcn demo --models nope",
        "sweep demo --over models=linear,nope",
    ],
)
def test_commands_reject_an_unknown_model_before_creating_a_run(capsys, monkeypatch, arguments):
    exit_status, _, stderr = invoke_cli(capsys, monkeypatch, *arguments.split())
    assert (exit_status, list_runs()) == (2, [])
    assert "there is no model 'nope'" in stderr


def test_the_api_rejects_an_unknown_model_before_loading_data():
    events = []
    with pytest.raises(InputError, match="there is no model 'nope'"):
        stocktui.run("demo", models="nope", on_event=events.append)
    assert not any(isinstance(event, Loaded) for event in events)
    assert list_runs() == []
    with pytest.raises(InputError, match="there is no model 'nope'"):
        stocktui.audit("demo", models="nope")


def test_parameters_affect_the_forecast_the_cache_key_and_the_trial_count():
    settings = SMALL_MODEL_SETTINGS | {"models": "my-model", "cache_mb": 10}
    stocktui.run(simulate_market(), **settings)
    run = stocktui.run(simulate_market(), **settings, model_params={"my-model": {"mean_return": 0.004}})
    events = run.open_journal().read()
    refitted = {event.stage for event in events if isinstance(event, StageDone) and not event.reused}
    assert (refitted, run.summary()["tries"]) == ({"my-model"}, 2)
    for table in (run.predictions(), stocktui.predict(run, simulate_market())):
        np.testing.assert_allclose(table.query("model == 'my-model'")["pred_return"], 0.008)


def test_a_run_opens_and_backtests_without_its_plugin(monkeypatch):
    run_id = stocktui.run(
        simulate_market(), **SMALL_MODEL_SETTINGS, models="my-model", model_params="my-model.lags=1"
    ).id
    expected_text = stocktui.backtest(run_id).text
    monkeypatch.delitem(MODELS, "my-model")
    assert stocktui.backtest(stocktui.open_run(run_id)).text == expected_text
    with pytest.raises(InputError, match="no model 'my-model'"):
        stocktui.scenario(run_id, "1%")
