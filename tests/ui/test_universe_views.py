"""The views of a universe run, on a scripted run whose members change."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from stocktui.engine import events
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.workflows.summary import summarize_predictions
from stocktui.engine.workflows.tradable_table import build_tradable_table
from stocktui.ui.state.membership import MembershipHistory, MembershipYear, load_membership_history
from stocktui.ui.state.run_results import RunResults, StoredRun
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import DAY_COUNT, ScriptedRun, build_bars, build_finished_run, build_predictions
from tests.ui.test_panes import EXCEPTION_NAME_PATTERN

SYMBOLS = [f"6000{index:02}.SH" for index in range(14)]
FORMER_MEMBER, NEW_MEMBER, DELISTED_MEMBER, HALTED_MEMBER = SYMBOLS[:4]
# The first change is in 2017, before the test days, and the others are in 2018.
EXIT_ROW, ENTRY_ROW, DELISTING_ROW, HALT_ROW = 50, 200, 240, 60
VALIDATION_RANK_ICS = [0.01, 0.03, 0.04, None]


def build_member_bars(index, symbol):
    bars, rows = build_bars(symbol, seed=index), np.arange(DAY_COUNT)
    is_member = {FORMER_MEMBER: rows < EXIT_ROW, NEW_MEMBER: rows >= ENTRY_ROW}.get(symbol, True)
    has_bar = {DELISTED_MEMBER: rows < DELISTING_ROW, HALTED_MEMBER: rows != HALT_ROW}.get(symbol, rows >= 0)
    frame = bars.frame.assign(is_member=is_member).astype(float)
    return replace(bars, frame=frame[has_bar])


class ScriptedUniverseRun(ScriptedRun):
    def __init__(self, **settings):
        all_bars = [build_member_bars(index, symbol) for index, symbol in enumerate(SYMBOLS)]
        super().__init__(*all_bars, universe="members.csv", **settings)

    def train_network(self):
        for epoch, rank_ic in enumerate(VALIDATION_RANK_ICS, 1):
            self.emit_events(events.Epoch(POOL, 0, "lstm-tcn", 0, epoch, 4, -0.02 * epoch, None, rank_ic))

    def _write_results(self):
        frames = []
        for bars in self.all_bars:
            table = build_predictions(bars, self.config)
            reversal = table[table["model"] == "blend"].loc[:, :"actual_close"]
            reversal = reversal.assign(
                model="reversal", score=-bars.returns[reversal["origin_date"]].to_numpy()
            )
            table = pd.concat([table, reversal])
            frames.append(table[bars.frame["is_member"][table["origin_date"]].to_numpy() == 1])
        predictions = pd.concat(frames, ignore_index=True)
        is_next = predictions["origin_date"] == predictions["origin_date"].max()
        scored, path = predictions[~is_next], self.run_directory.path
        scored.to_parquet(path / "predictions.parquet", index=False)
        predictions[is_next].to_parquet(path / "next.parquet", index=False)
        tradable_table = build_tradable_table(scored, self.all_bars, "open")
        summary = summarize_predictions(scored, self.config, tradable_table=tradable_table)
        (path / "summary.json").write_text(json.dumps(summary))
        for symbol in predictions["symbol"][is_next].unique():
            self.emit_events(events.Drivers(symbol, {}, {}, {"gap": -0.25, "rsi_6": 0.5, "range_5": 0.0}))


def build_universe_run(**settings):
    with ScriptedUniverseRun(**settings).start_run() as script:
        script.load_bars()
        script.eliminate_features()
        script.train_network()
        script.finish_run()
    return script.run_directory


async def wait_for_membership(driver):
    run = driver.app.state.run
    await driver.wait_until(lambda: isinstance(run.membership, MembershipHistory))
    await driver.wait_for_workers()


def test_the_membership_history_separates_entries_exits_delistings_and_halts():
    script = ScriptedUniverseRun()
    script.load_bars()
    history = load_membership_history(script.run_directory, SYMBOLS)
    rows = [0, EXIT_ROW, HALT_ROW, HALT_ROW + 1, ENTRY_ROW, DELISTING_ROW]
    assert [history.member_counts[row] for row in rows] == [13, 12, 11, 12, 13, 12]
    assert history.cumulative_counts[ENTRY_ROW - 1 : ENTRY_ROW + 1] == [13, 14]
    assert [year._replace(mean_member_count=0) for year in history.years] == [
        MembershipYear(2017, 0, joined_count=0, left_count=1, ended_count=0),
        MembershipYear(2018, 0, joined_count=1, left_count=0, ended_count=1),
    ]
    assert set(history.current_members) == set(SYMBOLS) - {FORMER_MEMBER, DELISTED_MEMBER}


async def test_the_app_follows_a_universe_run_from_its_members_to_its_ranking():
    with ScriptedUniverseRun().start_run() as script:
        async with start_app(script.run_directory) as driver:
            await driver.wait_until(lambda: driver.app.state.run)
            script.load_bars()
            await wait_for_membership(driver)
            assert driver.location == ("data", "members")
            assert driver.app.state.symbol == NEW_MEMBER

            script.eliminate_features()
            await driver.wait_until(lambda: driver.location[0] == "features")
            script.train_network()
            await driver.wait_for_text("epoch 4/4")
            assert driver.location == ("training", "rank_ic")
            assert driver.panel.content.series[0].values == VALIDATION_RANK_ICS[:-1]

            script.finish_run()
            await driver.wait_until_idle()
            assert driver.location == ("scores", "cumulative_ic")
            ranking = driver.app.state.results.summary["ranking"]
            baseline, model = driver.panel.content.series
            assert (baseline.label, model.label) == ("reversal", "blend")
            assert model.values[-1] == pytest.approx(ranking["rank_ic"] * ranking["days"], abs=0.01)
            assert f"RankIC {ranking['rank_ic']:+.3f}" in driver.normalized_text
            highest = script.run_directory.next().query("model == 'blend'").nlargest(3, "score")["symbol"]
            assert f"highest of 12: {' '.join(highest)}" in driver.text.splitlines()[-2]


@pytest.mark.parametrize("size", [(80, 24), (120, 36), (160, 48)])
async def test_every_view_of_a_universe_fits_the_terminal(size):
    populated_panels = set()
    async with start_app(build_universe_run(), size) as driver:
        await wait_for_membership(driver)
        async for pane_id, view in driver.iterate_views():
            assert [cell_len(line) for line in driver.text.splitlines()] == [size[0]] * size[1]
            assert "Verdict ranking:" in driver.normalized_text
            assert not EXCEPTION_NAME_PATTERN.search(driver.normalized_text.replace(" Error ", " ")), (
                driver.text
            )
            assert "…" not in driver.text or pane_id in ("data", "history"), (view, driver.text)
            panels = driver.app.main_screen.pane.panels
            populated_panels |= {name for name, panel in panels.items() if panel.display and panel.content}
    assert populated_panels >= {
        *("members", "changes", "rank_ic", "cumulative_ic", "ranking_models", "ranking_years"),
        *("horizons", "quantiles", "score_attribution", "equity"),
    }


@pytest.mark.parametrize(("size", "expected_pane"), [((80, 24), "why"), ((160, 48), "watchlist")])
async def test_enter_in_the_ranked_table_explains_the_members_rank(size, expected_pane):
    run = build_universe_run()
    expected = run.next().query("model == 'blend'").sort_values("score", ascending=False)["symbol"].tolist()
    async with start_app(run, size) as driver:
        await wait_for_membership(driver)
        await driver.press("8")
        assert driver.panel.content.keys == expected
        await driver.press("down", "enter")
        await driver.wait_for_text("Rank 2 of 12")
        assert (driver.location[0], driver.app.state.symbol) == (expected_pane, expected[1])
        assert "rsi_6 +0.500" in driver.normalized_text


async def test_a_former_member_has_a_reason_in_place_of_its_rank_and_forecasts():
    async with start_app(build_universe_run()) as driver:
        await wait_for_membership(driver)
        driver.app.update_state(symbol=FORMER_MEMBER)
        await driver.press("6")
        assert f"{FORMER_MEMBER} has no rank" in driver.normalized_text
        await driver.press("4")
        assert f"{FORMER_MEMBER} was not a member" in driver.normalized_text


async def test_opening_another_run_restores_its_views():
    async with start_app(build_universe_run()) as driver:
        assert driver.location == ("scores", "cumulative_ic")
        driver.app.journal_poller.show_run(build_finished_run(), follow=False)
        await driver.wait_until_idle()
        assert driver.location == ("scores", "leaderboard")
        assert "RankIC" not in driver.app.main_screen.pane.views


async def test_a_comparison_of_universe_runs_draws_their_cumulative_rank_ic():
    reference = RunResults(StoredRun(build_universe_run()))
    async with start_app(build_universe_run(seed=1), (160, 48)) as driver:
        compared = (reference, driver.app.state.results)
        driver.app.update_state(compared=compared)
        await driver.press("0")
        figure = driver.app.main_screen.pane.panels["rankings"].content
        rankings = [results.summary["ranking"] for results in compared]
        expected = [ranking["rank_ic"] * ranking["days"] for ranking in rankings]
        assert [series.values[-1] for series in figure.series] == pytest.approx(expected, abs=0.01)


async def test_a_sample_does_not_inherit_the_universe_of_the_users_data():
    async with start_app(universe="members.csv") as driver:
        await driver.press("o")
        await driver.submit_line("demo:sim1")
        await driver.wait_until(lambda: driver.app.state.preview)
        assert driver.app.state.draft_config.universe is None
