"""Whole runs on a small simulated universe, and the workflows that use them."""

import shutil

import pandas as pd
import pytest

import stocktui
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.events import Note, StageDone
from stocktui.engine.expressions import evaluator, fields
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.daily_update import run_daily_update
from tests.engine.helpers import (
    SMALL_MODEL_SETTINGS,
    assert_same_forecasts,
    get_forecasts,
    parse_strict_json,
    score_forward_test,
)

SIMULATION = simulate_universe(symbol_count=24, member_count=14, session_count=620, seed=1)
SESSIONS = pd.DatetimeIndex(SIMULATION.index["trade_date"])
# The index is reviewed between this session and the last.
CUTOFF = SESSIONS[580]
SETTINGS = SMALL_MODEL_SETTINGS | {
    "test_start": SESSIONS[500].date(),
    "sequence_steps": 12,
    "sequence_units": 8,
}
MODELS = ("lstm-tcn", "lstm-rf-df", "boost", "linear", "blend")


def write_inputs(directory, end=SESSIONS[-1]):
    """Write the bars, spells and index as they were known on `end`, and return them as settings."""
    bars, members, index = SIMULATION
    members = members[members["start_date"] <= end]
    members = members.assign(end_date=members["end_date"].where(members["end_date"] < end))
    bars = bars[(bars["trade_date"] <= end) & bars["ts_code"].isin(members["symbol"])]
    bars.to_parquet(directory / "bars.parquet")
    members.to_csv(directory / "members.csv", index=False)
    index[index["trade_date"] <= end].to_csv(directory / "index.csv", index=False)
    return {
        "source": directory / "bars.parquet",
        "universe": directory / "members.csv",
        "benchmark": directory / "index.csv",
    }


def get_members(date):
    """Return the symbols with a spell and a bar on `date`."""
    bars, members, _ = SIMULATION
    has_spell = (members["start_date"] <= date) & ~(members["end_date"] < date)
    return set(members.loc[has_spell, "symbol"]) & set(bars.loc[bars["trade_date"] == date, "ts_code"])


def get_scores(forecasts):
    return forecasts.set_index(["symbol", "model", "origin_date"])[["score", "sigma"]].sort_index()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run on the data known on `CUTOFF`, and one on all data. The files of both then hold all data."""
    directory = tmp_path_factory.mktemp("universe")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        return [
            stocktui.run(**write_inputs(directory, end), **SETTINGS, models=MODELS)
            for end in (CUTOFF, SESSIONS[-1])
        ]


def test_removing_later_bars_spells_and_members_changes_no_earlier_score(runs):
    earlier_run, later_run = runs
    assert set(earlier_run.symbols) < set(later_run.symbols)
    assert_same_forecasts(get_forecasts(earlier_run, CUTOFF), get_forecasts(later_run, CUTOFF), 1e-6)
    later = later_run.predictions()
    expected = get_scores(later[later["origin_date"] == CUTOFF])
    assert_same_forecasts(get_scores(earlier_run.next()), expected, 1e-6)


def test_former_members_get_no_next_forecast_at_a_longer_horizon(tmp_path):
    last_exit = SIMULATION.members["end_date"].max()
    end = SESSIONS[SESSIONS.searchsorted(last_exit, "right") + 1]
    assert get_members(last_exit) - get_members(end)
    settings = SETTINGS | {"models": "linear", "horizon": 5, "test_start": SESSIONS[400].date()}
    run = stocktui.run(**write_inputs(tmp_path, end), **settings)
    for forecasts in (run.next(), stocktui.predict(run)):
        assert set(forecasts["symbol"]) == get_members(end)
        assert set(forecasts["origin_date"]) == {end}


def test_forecasts_are_independent_of_the_batch_sizes(tmp_path, monkeypatch):
    settings = write_inputs(tmp_path) | SETTINGS | {"models": ("linear", "blend"), "cache_mb": 0}
    expected = stocktui.run(**settings).predictions()
    monkeypatch.setattr("stocktui.engine.training.stage_runner._BATCH_ROWS", 300)
    monkeypatch.setattr("stocktui.engine.models.universe.baselines._SYMBOLS_PER_BATCH", 5)
    pd.testing.assert_frame_equal(stocktui.run(**settings).predictions(), expected, rtol=1e-6)


def test_rows_are_those_of_each_sessions_members(runs):
    for origin_date, rows in runs[1].predictions().groupby("origin_date"):
        assert set(rows["symbol"]) == get_members(origin_date)


def test_journal_has_one_note_for_all_symbols(runs):
    assert sum(isinstance(event, Note) for event in runs[1].open_journal().read()) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_predict_adds_new_members_and_drops_former_ones_without_training(runs):
    earlier_run, later_run = runs
    assert get_members(CUTOFF) - get_members(SESSIONS[-1])
    assert get_members(SESSIONS[-1]) - set(earlier_run.symbols)
    forecasts = stocktui.predict(earlier_run)
    assert set(forecasts["symbol"]) == get_members(SESSIONS[-1])
    assert_same_forecasts(get_scores(forecasts), get_scores(later_run.next()), 1e-6)


def test_predict_reads_another_universe_file(runs, tmp_path):
    former_member = min(get_members(SESSIONS[-1]))
    members = SIMULATION.members.copy()
    members.loc[(members["symbol"] == former_member) & members["end_date"].isna(), "end_date"] = SESSIONS[-2]
    members.to_csv(tmp_path / "members.csv", index=False)
    forecasts = stocktui.predict(runs[0], universe=tmp_path / "members.csv")
    assert set(forecasts["symbol"]) == get_members(SESSIONS[-1]) - {former_member}


def test_predict_accepts_only_recent_rows_but_not_a_gap(runs):
    bars = SIMULATION.bars
    is_recent = (bars["trade_date"] > CUTOFF) | ~bars["ts_code"].isin(runs[0].symbols)
    forecasts = stocktui.predict(runs[0], bars[is_recent])
    assert_same_forecasts(get_scores(forecasts), get_scores(runs[1].next()), 1e-6)
    with pytest.raises(InputError, match=f"{CUTOFF:%Y-%m-%d}"):
        stocktui.predict(runs[0], bars[bars["trade_date"] > SESSIONS[-10]])


def test_daily_update_records_the_current_members(runs, tmp_path):
    run = stocktui.open_run(shutil.copytree(runs[0].path, tmp_path / "run"))
    for session in SESSIONS[-2:]:
        source = SIMULATION.bars[SIMULATION.bars["trade_date"] <= session]
        result = run_daily_update(run, [source], now=(session + pd.Timedelta(hours=10)).tz_localize("UTC"))
        assert {row["symbol"] for row in result["next"] if row["live"]} == get_members(session)
        assert result["failed"] == []
    assert result["record"]["scored"] == len(get_members(SESSIONS[-2]) & get_members(SESSIONS[-1]))


@pytest.mark.parametrize("execution", ["open", "close"])
def test_forward_test_ranks_the_return_that_execution_trades(runs, execution):
    run = RunDirectory.create(runs[1].config.with_changes(execution=execution))
    log = ForwardTestLog(run)
    origin_date, entry_date, exit_date = SESSIONS[-3:]
    forecasts = runs[1].predictions().query("origin_date == @origin_date")
    log.record_forecasts(forecasts, runs[1].metadata["markets"], origin_date.tz_localize("UTC"))
    log.record_outcomes([runs[1].bars(symbol) for symbol in runs[1].symbols])
    ranking = score_forward_test(run)["summary"]["ranking"]
    bars = SIMULATION.bars.set_index(["trade_date", "ts_code"]).sort_index()
    entry_bars, exit_bars = bars.loc[entry_date], bars.loc[exit_date]
    growth = entry_bars["close"] / entry_bars[execution] * exit_bars[execution] / exit_bars["pre_close"]
    scores = forecasts[forecasts["model"] == ranking["model"]].set_index("symbol")["score"]
    assert ranking["execution"] == execution
    assert ranking["rank_ic"] == pytest.approx(scores.corr(growth.round(10), method="spearman"))


def test_commands_read_another_universe_file(runs, cli, tmp_path):
    former_member = min(get_members(SESSIONS[-1]))
    members = SIMULATION.members.copy()
    members.loc[(members["symbol"] == former_member) & members["end_date"].isna(), "end_date"] = SESSIONS[-2]
    members.to_csv(tmp_path / "members.csv", index=False)
    output = cli("predict", runs[0].path, "--universe", tmp_path / "members.csv", "--json")[1]
    symbols = {row["symbol"] for row in parse_strict_json(output)["next"]}
    assert symbols == get_members(SESSIONS[-1]) - {former_member}
    status, _, error = cli("evening", runs[0].path, "--benchmark", "missing.csv")
    assert status == 2 and "missing.csv" in error


def test_scenario_forecasts_a_current_member_only(runs):
    run, members = runs[1], get_members(SESSIONS[-1])
    low, high = (stocktui.scenario(run, 0, factor) for factor in (0.3, 3))
    assert set(low["symbol"]) < members
    assert (low["origin_date"] > SESSIONS[-1]).all()
    assert not low["score"].equals(high["score"])
    former_member = min(set(run.symbols) - members)
    with pytest.raises(InputError, match=former_member):
        stocktui.scenario(run, 0, symbol=former_member)


def test_repair_restores_every_snapshot_from_sources_that_have_grown(runs, tmp_path):
    run = stocktui.open_run(shutil.copytree(runs[0].path, tmp_path / "run"))
    shutil.rmtree(run.path / "bars")
    (run.path / "next.parquet").unlink()
    with pytest.warns(UserWarning, match="Rebuilt"):
        stocktui.resume(run)
    assert all(run.bars(symbol).frame.equals(runs[0].bars(symbol).frame) for symbol in run.symbols)
    pd.testing.assert_frame_equal(run.next(), runs[0].next())


def test_resume_needs_no_source_and_reuses_the_checkpoints(tmp_path):
    inputs = write_inputs(tmp_path)
    run = stocktui.run(**inputs, **SETTINGS, models="linear")
    expected = get_forecasts(run)
    run.update_metadata(status="cancelled")
    for path in inputs.values():
        path.unlink()
    events = []
    assert_same_forecasts(get_forecasts(stocktui.resume(run, on_event=events.append)), expected)
    assert {event.reused for event in events if isinstance(event, StageDone)} == {True}


def test_cli_stores_absolute_paths_and_reports_an_undated_list_and_a_bad_symbol(cli, tmp_path, monkeypatch):
    write_inputs(tmp_path)
    bars = SIMULATION.bars
    bad_symbol = bars["ts_code"].iloc[0]
    pd.concat([bars, bars.iloc[[100]].assign(close=1.0)]).to_parquet(tmp_path / "bars.parquet")
    bars["ts_code"].drop_duplicates().to_csv(tmp_path / "members.csv", index=False)
    monkeypatch.chdir(tmp_path)
    options = [
        "--universe",
        "members.csv",
        "--benchmark",
        "index.csv",
        "--preset",
        "quick",
        "--models",
        "linear",
    ]
    status, output, _ = cli("run", "bars.parquet", *options, "--test-start", "2012-01-04")
    run = stocktui.open_run("last")
    assert status == 0
    assert "survivorship" in output
    assert list(run.summary()["failed"]) == [bad_symbol]
    assert (run.config.universe, run.config.benchmark) == (f"{tmp_path}/members.csv", f"{tmp_path}/index.csv")


def test_benchmark_without_a_universe_warns():
    with pytest.warns(UserWarning, match="--universe"):
        stocktui.run("demo:sim1", benchmark="demo:index", end="2012-12-31", preset="quick", models="linear")


def test_audit_passes(tmp_path):
    assert stocktui.audit(**write_inputs(tmp_path), **SETTINGS, models="linear")["passed"]


def test_audit_detects_a_feature_that_reads_later_members(tmp_path, monkeypatch):
    def average_all_symbols(symbols, sessions):
        market = fields.MarketSeries(symbols, sessions)
        returns = pd.DataFrame({symbol.bars.symbol: symbol.bars.returns for symbol in symbols})
        market.mean_returns = returns.reindex(pd.DatetimeIndex(sessions)).mean(axis=1).to_numpy()
        return market

    monkeypatch.setattr(evaluator, "MarketSeries", average_all_symbols)
    inputs = write_inputs(tmp_path) | {"benchmark": None}
    result = stocktui.audit(**inputs, **SETTINGS, models="linear")
    assert "feature" in {finding["kind"] for finding in result["findings"]}
