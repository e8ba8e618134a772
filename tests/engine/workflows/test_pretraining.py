"""Runs that start from a universe's network: what each fold may use, and what the run keeps."""

import shutil

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.pretrained_weights import PretrainedBase, PretrainedWeights
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.events import FineTuned
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.model_selection.pretraining import assign_network
from stocktui.engine.model_selection.walk_forward import Fold
from stocktui.engine.models.exported.runtime import ExportedNetwork
from stocktui.engine.models.neural import own_inputs
from stocktui.engine.models.neural.pretraining import build_own_input_spec
from stocktui.engine.models.predictor import load_tensorflow_predictor
from stocktui.engine.storage import pretrained
from stocktui.engine.storage.run_directory import RunDirectory
from tests.engine.helpers import (
    SMALL_MODEL_SETTINGS,
    assert_same_forecasts,
    get_forecasts,
    replace_future_rows,
    simulate_market,
)

TEST_START = "2011-09-01"
SETTINGS = {
    **SMALL_MODEL_SETTINGS,
    "models": ("lstm-tcn", "lstm-rf", "lstm-rf-df", "blend"),
    "test_start": TEST_START,
    "refit": "yearly",
}
UNIVERSE_SETTINGS = {
    "preset": "quick",
    "models": "lstm-tcn",
    "test_start": TEST_START,
    "refit": "yearly",
    "ensemble": 1,
    "keep": 40,
    "selection_trees": 2,
    "sequence_steps": 100,
    "sequence_units": 8,
    "cache_mb": 0,
}


def simulate_members(directory):
    universe = simulate_universe(symbol_count=16, member_count=12, session_count=560)
    universe.members.to_csv(directory / "members.csv", index=False)
    return universe.bars, str(directory / "members.csv")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pretraining")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        bars, members = simulate_members(directory)
        base = stocktui.run(bars, universe=members, out=directory / "base", **UNIVERSE_SETTINGS)
        shutil.copytree(base.path, directory / "deleted")
        simulate_market().iloc[:-20].to_csv(directory / "stock.csv", index=False)
        stocktui.run(
            directory / "stock.csv", pretrained=directory / "deleted", out=directory / "run", **SETTINGS
        )
        shutil.rmtree(directory / "deleted")
    return directory


@pytest.fixture(scope="module")
def base(directory):
    return RunDirectory(directory / "base")


@pytest.fixture(scope="module")
def run(directory):
    return RunDirectory(directory / "run")


def list_fine_tuning_events(run):
    events = [event for event in run.open_journal().read() if isinstance(event, FineTuned)]
    return sorted(events, key=lambda event: event.fold)


def test_each_fold_uses_the_newest_network_that_ends_by_its_cutoff(base, run):
    (cutoffs,) = run.metadata["cutoffs"].values()
    assert [event.cutoff for event in list_fine_tuning_events(run)] == cutoffs == ["2011-08-31", "2011-12-30"]
    assert pretrained.read_base(run).run_id == base.id


def test_later_rows_of_the_universe_do_not_change_a_network(base, tmp_path):
    bars, members = simulate_members(tmp_path)
    is_later = bars["trade_date"] >= TEST_START
    bars.loc[is_later, ["vol", "amount"]] *= np.random.default_rng(0).lognormal(size=(is_later.sum(), 1))
    bars.loc[is_later, "high"] *= 1.01
    changed = stocktui.run(bars, universe=members, **UNIVERSE_SETTINGS)
    expected, actual = (pretrained.find_base(str(item.path)).networks for item in (base, changed))
    assert actual[0] == expected[0]
    assert actual[1] != expected[1]


@pytest.mark.parametrize("fine_tune", ["output", "all"])
def test_later_rows_of_the_stock_do_not_change_a_forecast(base, fine_tune):
    settings = {**SETTINGS, "refit": "never", "pretrained": base.path, "fine_tune": fine_tune}
    frame, day = simulate_market(), "2011-11-01"
    original, changed = (stocktui.run(rows, **settings) for rows in (frame, replace_future_rows(frame, day)))
    assert_same_forecasts(get_forecasts(changed, day), get_forecasts(original, day))
    assert list_fine_tuning_events(original)[0].gain != 0


@pytest.mark.parametrize("fine_tune", ["output", "all"])
def test_fine_tuning_is_kept_if_the_stock_has_its_own_signal(base, fine_tune):
    frame = simulate_market(1500, autocorrelation=0.5, events=False)
    settings = {**SETTINGS, "models": "lstm-tcn", "test_start": "2015-06-01", "refit": "never", "epochs": 15}
    errors = {}
    for mode in ("none", fine_tune):
        result = stocktui.run(frame, pretrained=base.path, fine_tune=mode, **settings)
        table = result.predictions(models=["lstm-tcn"])
        errors[mode] = np.mean((table["pred_return"] - table["actual_return"]) ** 2)
        assert list_fine_tuning_events(result)[0].kept == (mode != "none")
    assert errors[fine_tune] < errors["none"]


def test_the_stored_graph_agrees_with_tensorflow(base):
    network = pretrained.find_base(str(base.path)).networks[0]
    weights = np.frombuffer(network.content, "<f4")
    inputs = np.random.default_rng(0).normal(size=(3, 32, own_inputs.INPUT_WIDTH)).astype(np.float32)
    expected = load_tensorflow_predictor(build_own_input_spec(8)).predict_on_batch(weights, inputs)
    actual = ExportedNetwork(network.graph).predict_on_batch(weights, inputs)
    np.testing.assert_allclose(np.dstack(actual), np.dstack(expected), atol=1e-5)


def test_predict_and_resume_do_not_need_the_base_run(directory, run, tmp_path):
    expected = run.next().set_index("model")["pred_return"]
    actual = stocktui.predict(run.path).set_index("model")["pred_return"]
    pd.testing.assert_series_equal(actual, expected.loc[actual.index], rtol=1e-4, atol=1e-8)
    assert (
        stocktui.predict(run.path, simulate_market())["origin_date"].min() > run.next()["origin_date"].max()
    )

    copy = RunDirectory(shutil.copytree(run.path, tmp_path / "copy"))
    shutil.rmtree(copy.path / "folds")
    (copy.path / "pretrained.json").write_text("{")
    copy.update_metadata(status="interrupted")
    with pytest.warns(UserWarning, match="pretrained.json"):
        resumed = stocktui.resume(copy.path)
    assert_same_forecasts(get_forecasts(resumed), get_forecasts(run))


def test_a_deleted_base_run_is_found_in_another_run(base, home):
    base_copy = shutil.copytree(base.path, home / "runs" / base.id)
    settings = {**SETTINGS, "models": "lstm-tcn", "refit": "never", "pretrained": base.id}
    first = stocktui.run(simulate_market(), **settings)
    shutil.rmtree(base_copy)
    assert_same_forecasts(get_forecasts(stocktui.run(simulate_market(), **settings)), get_forecasts(first))


def test_an_early_test_is_refused_with_the_first_date_that_would_do(base):
    with pytest.raises(InputError, match="first test_start that would do is 2011-09-01"):
        stocktui.run(simulate_market(), pretrained=base.path, **{**SETTINGS, "test_start": "2011-08-31"})


def test_a_halt_across_the_first_cutoff_delays_the_first_forecast(base):
    frame = simulate_market()
    frame = frame[~frame["trade_date"].astype(int).between(20110825, 20110906)]
    run = stocktui.run(frame, pretrained=base.path, **{**SETTINGS, "models": "lstm-tcn", "refit": "never"})
    assert run.predictions()["origin_date"].min() == pd.Timestamp("2011-09-07")


@pytest.mark.parametrize(("market", "expected_cutoff"), [("cn", "2011-08-31"), ("us", "2011-08-01")])
def test_another_market_may_close_later_on_the_cutoff(market, expected_cutoff):
    (bars,) = stocktui.load(simulate_market(), market="cn")
    networks = tuple(
        PretrainedWeights(cutoff, 8, 1, b"", b"", b"")
        for cutoff in ("2011-08-01", "2011-08-31", "2011-09-01")
    )
    cutoff = pd.Timestamp("2011-08-31")
    fold = assign_network(
        Fold(0, cutoff, cutoff, None), PretrainedBase("id", market, 2, networks), bars, RunConfig()
    )
    assert fold.pretrained_weights.cutoff == expected_cutoff


def test_a_stock_has_the_same_inputs_alone_as_in_a_universe(tmp_path):
    frames, members = simulate_members(tmp_path)
    symbol_bars = stocktui.load(frames, universe=members)
    universe_table = build_feature_table(symbol_bars, RunConfig.from_settings(universe=members))
    bars = max(symbol_bars, key=lambda bars: bars.member_mask.sum())
    (alone,) = stocktui.load(frames[frames["ts_code"] == bars.symbol])
    table = build_feature_table([alone], RunConfig.from_settings(pretrained="base"))
    universe_rows = np.flatnonzero(universe_table.row_metadata["symbol"] == bars.symbol)[30:-1]
    rows = np.flatnonzero(bars.member_mask)[30:-1]
    # A universe's table has half precision.
    np.testing.assert_allclose(
        own_inputs.read_inputs(table, rows), own_inputs.read_inputs(universe_table, universe_rows), atol=0.02
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pooled": True}, "cannot be used with pooled"),
        ({"price_levels": True}, "cannot be used with price_levels"),
        ({"models": "linear,lstm"}, "cannot be used with models=linear,lstm"),
        ({"pretrained": "missing"}, "There is no run 'missing'"),
        ({"pretrained": "last"}, "no finished run has a network"),
    ],
)
def test_unusable_settings_are_refused(base, settings, message):
    with pytest.raises(InputError, match=message):
        stocktui.run(simulate_market(), **{"pretrained": base.path, **settings})


def test_a_single_stock_run_is_no_base():
    run = RunDirectory.create(RunConfig())
    with pytest.raises(InputError, match="trained each symbol alone"):
        pretrained.find_base(run.id)


def test_the_default_base_applies_only_where_it_can(base, home):
    shutil.copytree(base.path, home / "runs" / base.id)
    pretrained.set_default_base("last")
    assert [
        (info["id"], info["first_cutoff"], info["is_default"]) for info in pretrained.list_base_runs()
    ] == [(base.id, "2011-08-31", True)]
    assert pretrained.find_base(pretrained.apply_default_base(RunConfig()).pretrained).run_id == base.id
    for settings in ({"pretrained": "none"}, {"pooled": True}, {"models": "linear"}):
        assert pretrained.apply_default_base(RunConfig.from_settings(**settings), settings).pretrained is None
    assert pretrained.format_command_line(RunConfig()).endswith(" --pretrained none")
    pretrained.set_default_base(None)
    assert pretrained.apply_default_base(RunConfig()).pretrained is None
