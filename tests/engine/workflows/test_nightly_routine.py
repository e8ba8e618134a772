"""Nights and replays of a universe, across an index review and a refit."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import LateDataError, StocktuiError
from stocktui.engine.data import freshness
from stocktui.engine.data.holdings import read_holdings
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.data.simulation import simulate_bars
from stocktui.engine.events import Note, Planned
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.features.recent_table import build_recent_table
from stocktui.engine.models.universe.baselines import Reversal
from stocktui.engine.storage.forward_report import read_report
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.workflows import daily_update
from stocktui.engine.workflows.daily_update import OrderRequest, run_daily_update
from tests.engine.helpers import parse_strict_json

SIMULATION = simulate_universe(symbol_count=16, member_count=10, session_count=500, seed=1)
SESSIONS = pd.DatetimeIndex(SIMULATION.index["trade_date"])
# The index in `SESSIONS` of the last session of 2011, which is the cutoff of a refit.
YEAR_END = int(SESSIONS.searchsorted("2012-01-01")) - 1
SETTINGS = {"models": "linear", "preset": "quick", "refit": "yearly", "test_start": "2011-07-01"}
COLUMNS = ["fold", "score", "pred_return", "sigma", "p_up"]


def write_inputs(directory, end):
    """Write the bars, spells and index as they were known on `end`, and return them as settings."""
    bars, members, index = SIMULATION
    members = members[members["start_date"] <= end]
    members = members.assign(end_date=members["end_date"].where(members["end_date"] < end))
    bars[bars["trade_date"] <= end].to_parquet(directory / "bars.parquet")
    members.to_csv(directory / "members.csv", index=False)
    index[index["trade_date"] <= end].to_csv(directory / "index.csv", index=False)
    names = {"source": "bars.parquet", "universe": "members.csv", "benchmark": "index.csv"}
    return {setting: directory / name for setting, name in names.items()}


def get_evening_time(session, hour=19):
    return (session + pd.Timedelta(hours=hour)).tz_localize("Asia/Shanghai")


def run_night(run, index, hour=19, **arguments):
    write_inputs(Path(run.config.universe).parent, SESSIONS[index])
    return run_daily_update(run, now=get_evening_time(SESSIONS[index], hour), **arguments)


def read_files(run):
    paths = (path for path in run.path.rglob("[!.]*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def assert_equal_forecasts(actual, walk_forward):
    """Assert that `actual` has the rows of the run `walk_forward` for each of its origin dates."""
    expected = pd.concat([walk_forward.predictions(), walk_forward.next()])
    expected = expected[expected["origin_date"].isin(actual["origin_date"])]
    actual, expected = (
        table.set_index(["origin_date", "symbol", "model"]).sort_index()[COLUMNS]
        for table in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-7)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A walk-forward run on all sessions, and one that ends three sessions before the refit."""
    directory = tmp_path_factory.mktemp("nights")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        return [
            stocktui.run(**write_inputs(directory, SESSIONS[end]), **SETTINGS) for end in (-1, YEAR_END - 3)
        ]


@pytest.fixture
def run(runs, tmp_path):
    return stocktui.open_run(shutil.copytree(runs[1].path, tmp_path / "run"))


def test_nights_across_a_refit_equal_the_walk_forward_run_and_exclude_missed_and_late_ones(runs, run):
    # The second night is missed, and the last is run after its deadline.
    for index in (YEAR_END - 3, YEAR_END - 1, YEAR_END, YEAR_END + 1):
        result = run_night(run, index)
        assert result["status"] == "done" and all(row["live"] for row in result["next"])
    result = run_night(run, YEAR_END + 2, hour=24 + 9)
    table = ForwardTestLog(run).read_table()
    assert_equal_forecasts(table, runs[0])
    assert result["cutoffs"] == {"(pool)": "2011-12-30"}
    assert result["missed"] == [f"{SESSIONS[YEAR_END + offset]:%Y-%m-%d}" for offset in (-2, 2)]
    assert result["record"]["late"] == len(result["next"]) and result["record"]["summary"]["days"] == 4
    assert result["portfolio"]["first_date"] == f"{SESSIONS[YEAR_END - 2]:%Y-%m-%d}"
    assert result["decay"]["drift"]["dates"][-1] == result["session"]
    assert read_report(run)["decay"] == result["decay"]

    predicted = stocktui.predict(run)
    assert_equal_forecasts(predicted, runs[0])


def test_a_repeated_or_concurrent_night_changes_nothing(run):
    write_inputs(Path(run.config.universe).parent, SESSIONS[YEAR_END])
    events, now = [], get_evening_time(SESSIONS[YEAR_END])
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(lambda _: run_daily_update(run, emit=events.append, now=now), range(2))
    assert first == second
    assert sum(isinstance(event, Planned) for event in events) == 1
    files = read_files(run)
    assert run_daily_update(run, now=now + pd.Timedelta(hours=2)) == first
    assert run_daily_update(run, now=now + pd.Timedelta(days=2)) == {**first, "status": "holiday"}
    assert read_files(run) == files


def test_a_night_that_fails_at_any_step_is_completed_by_the_next_attempt(runs, run, monkeypatch):
    replace_path = Path.replace
    pending_patterns = [
        "bars/*",
        "linear-*.skops",
        "next.parquet",
        "backfill-*",
        "forecasts-*",
        "report.json",
    ]

    def replace_or_fail(path, target):
        if pending_patterns and run.path in target.parents and target.match(pending_patterns[0]):
            raise OSError(errno.ENOSPC, "No space left on device", pending_patterns.pop(0))
        return replace_path(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    for _ in range(len(pending_patterns)):
        with pytest.raises(StocktuiError, match="disk is full"):
            run_night(run, YEAR_END)
    result = run_night(run, YEAR_END)
    assert result["record"]["kept"] == len(result["next"]) == 10
    assert_equal_forecasts(ForwardTestLog(run).read_table(), runs[0])


def test_a_symbol_that_the_source_drops_stays_in_the_scores_and_the_portfolio(run):
    for index in range(YEAR_END - 3, YEAR_END):
        expected = run_night(run, index)
    dropped_symbols = [row["symbol"] for row in expected["next"][:2]]
    bars = pd.read_parquet(run.config.sources[0])
    bars[~bars["ts_code"].isin(dropped_symbols)].to_parquet(run.config.sources[0])
    result = run_daily_update(run, now=get_evening_time(SESSIONS[YEAR_END - 1]))
    assert (result["record"], result["portfolio"]) == (expected["record"], expected["portfolio"])


def test_the_orders_are_those_of_the_orders_command(run):
    holdings = {run.next()["symbol"].iloc[0]: 1000}
    run_night(run, YEAR_END - 1)
    request = OrderRequest(read_holdings(holdings), 500_000, run.config.with_changes(strategy="top-k"))
    orders = run_night(run, YEAR_END + 1, order_request=request)["orders"]
    expected = stocktui.orders(run, holdings, 500_000, date=SESSIONS[YEAR_END + 1].date(), strategy="top-k")
    assert orders["orders"] and orders["orders"] == expected.to_json()["orders"]
    assert pd.read_csv(orders["file"])["shares"].tolist() == [order["shares"] for order in orders["orders"]]


@pytest.mark.parametrize("late_input", ["members", "benchmark"])
def test_a_partly_published_session_is_late_data(run, late_input):
    session = SESSIONS[YEAR_END - 2]
    inputs, bars = write_inputs(Path(run.config.universe).parent, session), SIMULATION.bars
    if late_input == "members":
        is_published = bars["ts_code"].isin(run.next()["symbol"].unique()[:3]) & (
            bars["trade_date"] == session
        )
        bars[(bars["trade_date"] < session) | is_published].to_parquet(inputs["source"])
    else:
        SIMULATION.index[SIMULATION.index["trade_date"] < session].to_csv(inputs["benchmark"], index=False)
    with pytest.raises(LateDataError, match=late_input):
        run_daily_update(run, now=get_evening_time(session))
    assert not (run.path / "record").exists()


def test_missing_members_are_late_data_until_21_and_then_count_as_halted(run):
    session, bars = SESSIONS[YEAR_END - 2], SIMULATION.bars
    inputs = write_inputs(Path(run.config.universe).parent, session)
    is_missing = bars["ts_code"].isin(run.next()["symbol"].unique()[:3]) & (bars["trade_date"] == session)
    bars[(bars["trade_date"] <= session) & ~is_missing].to_parquet(inputs["source"])
    with pytest.raises(LateDataError, match=r"(?s)Only 6 members.*21:00"):
        run_daily_update(run, now=get_evening_time(session, 19.5))
    assert not (run.path / "record").exists()
    assert len(run_daily_update(run, now=get_evening_time(session, 21.5))["next"]) == 6


def test_a_failed_download_is_reported_and_never_taken_for_an_unknown_holiday(run, monkeypatch):
    def load_cached_bars(run, sources, emit, cancel, **arguments):
        emit(Note("Using the cache.", warning=True, is_download_failure=True))
        return load_bars(run, sources, emit, cancel, **arguments)

    load_bars, next_evening = daily_update.load_current_bars, get_evening_time(SESSIONS[YEAR_END - 2])
    monkeypatch.setattr(freshness, "is_provisional", lambda market, date: True)
    with monkeypatch.context() as patch:
        patch.setattr(daily_update, "load_current_bars", load_cached_bars)
        assert run_night(run, YEAR_END - 3)["download_failures"] == ["Using the cache."]
        with pytest.raises(StocktuiError, match="the download failed"):
            run_daily_update(run, now=next_evening)
    result = run_daily_update(run, now=next_evening)
    assert (result["status"], result["download_failures"]) == ("no_new_bar", [])


def test_the_held_symbols_are_read_again_even_if_they_left_the_universe(run, monkeypatch):
    def reject_held_symbols(*arguments, held_symbols):
        raise LateDataError(f"Held: {held_symbols}")

    former_member = min(set(run.symbols) - set(run.next()["symbol"]))
    monkeypatch.setattr(daily_update, "load_current_bars", reject_held_symbols)
    with pytest.raises(LateDataError, match=former_member):
        stocktui.evening(run, holdings={former_member: 100}, cash=0)


def test_a_repeated_command_does_not_rewrite_its_output_file(run, cli, monkeypatch, tmp_path):
    write_inputs(Path(run.config.universe).parent, SESSIONS[YEAR_END - 3])
    now, path = get_evening_time(SESSIONS[YEAR_END - 3]), tmp_path / "next.csv"
    monkeypatch.setattr(daily_update, "run_daily_update", partial(run_daily_update, now=now))
    assert cli("evening", run.path, "--out", path)[0] == 0
    modification_time = path.stat().st_mtime_ns
    assert cli("evening", run.path, "--out", path)[0] == 0
    assert path.stat().st_mtime_ns == modification_time


def test_the_exit_status_and_json_tell_late_data_from_failures(run, cli, monkeypatch):
    def run_command(*arguments):
        status, output, _ = cli("evening", run.path, "--json", *arguments)
        return status, parse_strict_json(output)["status"]

    assert run_command() == (3, "late_data")
    for arguments in (
        ["missing.csv"],
        ["--holdings", "h.csv"],
        ["--replay", "2001-01-01"],
        ["--replay", ""],
        ["--end", "2012-01-04"],
    ):
        assert run_command(*arguments) == (2, "failed")
    load_bars = daily_update.load_current_bars

    def load_cached_bars(run, sources, emit, cancel, **arguments):
        emit(Note("Using the cache.", warning=True, is_download_failure=True))
        return load_bars(run, sources, emit, cancel, **arguments)

    monkeypatch.setattr(daily_update, "load_current_bars", load_cached_bars)
    assert run_command() == (1, "failed")


def test_a_replay_of_the_demo_universe_gives_the_walk_forward_scores(cli, tmp_path):
    settings = SETTINGS | {"start": "2011-06-01", "test_start": "2012-07-01"}
    walk_forward = stocktui.run("demo:universe", **settings, end="2013-02-28")
    run = stocktui.run("demo:universe", **settings, end="2012-11-15")
    options = ["--replay", "2012-12-03", "--end", "2013-02-28", "--out", tmp_path / "replay.csv", "--json"]
    result = parse_strict_json(cli("evening", run.path, *options)[1])
    table = pd.read_parquet(result["replay"]["predictions_file"])
    assert set(table["symbol"]) - set(run.symbols)
    assert_equal_forecasts(table, walk_forward)
    assert (result["status"], result["replay"]["refits"]) == ("replayed", ["2012-12-31"])
    assert (
        table["origin_date"].nunique()
        == result["replay"]["nights"]
        > len(result["replay"]["verified_nights"])
        > 1
    )
    assert pd.read_csv(tmp_path / "replay.csv")["replayed"].all()
    assert ForwardTestLog(run).read_table().empty and read_report(run) is None
    assert not any(row["live"] for row in result["next"])

    backtest = stocktui.backtest(walk_forward, score_start="2012-12-04")
    assert [row["equity"] for row in result["portfolio"]["curves"]] == pytest.approx(
        backtest.curves["equity"].tolist()
    )
    ranking, rolling = walk_forward.summary()["ranking"], result["decay"]["rank_ic"]
    daily = pd.Series(ranking["leaderboard"][0]["daily"], ranking["dates"], float)[rolling["dates"]]
    assert rolling["values"] == pytest.approx(daily.rolling(60, min_periods=1).mean().tolist())


def test_a_replay_rejects_a_model_that_reads_later_rows(run, monkeypatch):
    def predict_from_next_row(self, fold, rows):
        return predict(self, fold, fold.table.panel.shift_rows(rows, 1)).set_axis(rows)

    predict = Reversal.predict
    monkeypatch.setattr(Reversal, "predict", predict_from_next_row)
    write_inputs(Path(run.config.universe).parent, SESSIONS[YEAR_END - 1])
    with pytest.raises(stocktui.StocktuiError, match="later bars"):
        stocktui.evening(run, replay=SESSIONS[YEAR_END - 3])


@pytest.mark.parametrize(("symbol_count", "pooled"), [(1, False), (3, False), (3, True)])
def test_a_replay_of_a_watchlist_within_its_test_equals_the_run(tmp_path, symbol_count, pooled):
    tables = [simulate_bars(420, seed, f"SIM00{seed}", events=False) for seed in range(symbol_count)]
    dates = pd.to_datetime(tables[0]["trade_date"].astype(str)).sort_values().tolist()
    pd.concat(tables).to_csv(tmp_path / "bars.csv", index=False)
    settings = SETTINGS | {
        "refit": "monthly",
        "test_start": dates[-25].date(),
        "horizon": 2,
        "pooled": pooled,
    }
    run = stocktui.run(tmp_path / "bars.csv", **settings)
    result = stocktui.evening(run, replay=dates[-24], verify_every=100)
    assert result["replay"]["refits"] and result["portfolio"] and result["decay"]["coverage"]
    table = pd.read_parquet(result["replay"]["predictions_file"])
    # The run stores no forecast from the bar before its last, whose target is after its data.
    assert_equal_forecasts(table[table["origin_date"] != dates[-2]], run)
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize("expression", ["Mean(CSRank($close), 30)", "EMA($change - $market_return, 10)"])
def test_the_recent_table_equals_the_end_of_the_full_table(expression):
    config = RunConfig.from_settings(sources="demo:universe", expressions=[f"own={expression}"])
    all_bars = stocktui.load("demo:universe", universe="demo:universe")
    build_table = partial(build_recent_table, warm_up_session_count=5, min_row_count=0)
    since = pd.Timestamp("2015-06-30")
    tables = build_table(all_bars, config, since), build_feature_table(all_bars, config)
    recent, full = (table.values[table.panel.row_dates >= np.datetime64("2015-06-24")] for table in tables)
    np.testing.assert_array_equal(recent, full)
    assert (len(tables[0].panel) < 0.6 * len(tables[1].panel)) == expression.startswith("Mean")
