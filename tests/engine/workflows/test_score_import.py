"""Scores that were made elsewhere become a run."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import stocktui
from stocktui import InputError
from stocktui.engine.config.data import DataSettings
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.scores import align_scores, load_scores
from stocktui.engine.evaluation.score_leakage import MarketMatrices, find_score_leak

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATES = pd.bdate_range("2018-01-01", periods=160, name="date")
SYMBOLS = pd.Index([f"{code:06}.SZ" for code in range(1, 21)], name="symbol")
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(0, 0.015, (160, 20)), DATES, SYMBOLS)
CLOSES = (100 * (1 + RETURNS).cumprod()).round(2)
TRADABLE_RETURNS = CLOSES.shift(-2) / CLOSES.shift(-1) - 1
NOISE = pd.DataFrame(np.random.default_rng(1).normal(0, 0.015, (160, 20)), DATES, SYMBOLS)
SCORES = 0.1 * TRADABLE_RETURNS.fillna(0) + NOISE
ROWS = SCORES.iloc[:30, :4].stack().rename("score").reset_index()


def import_matrix(scores, directory, **settings):
    CLOSES.stack().rename("close").reset_index().to_csv(directory / "bars.csv", index=False)
    SYMBOLS.to_frame().to_csv(directory / "members.csv", index=False)
    settings = {"universe": directory / "members.csv", "execution": "close", **settings}
    return stocktui.import_scores(scores.stack(), directory / "bars.csv", **settings)


@pytest.fixture(scope="module")
def imported_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scores")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUI_HOME", str(directory / "home"))
        return import_matrix(SCORES, directory)


def test_rank_ic_matches_pandas_from_the_first_session(imported_run):
    expected = SCORES.iloc[:-2].corrwith(TRADABLE_RETURNS.iloc[:-2], axis=1, method="spearman")
    ranking = imported_run.summary()["ranking"]
    assert ranking["rank_ic"] == pytest.approx(expected.mean(), abs=1e-4)
    assert (ranking["days"], ranking["baseline"], ranking["flaw"]) == (158, "reversal", "")


def test_next_forecast_has_the_last_scores_and_a_sigma(imported_run):
    forecasts = stocktui.predict(imported_run).query("model == 'scores'")
    assert forecasts["score"].tolist() == pytest.approx(SCORES.iloc[-1].tolist())
    assert forecasts["sigma"].mean() == pytest.approx(0.015, rel=0.15)


def test_commands_that_need_a_model_explain(imported_run):
    with pytest.raises(InputError, match="holds imported scores"):
        stocktui.scenario(imported_run, change=0.01)
    with pytest.raises(InputError, match="holds imported scores"):
        stocktui.run(imported_run.config.sources, **imported_run.config.model_dump(exclude={"sources"}))


def test_resume_rebuilds_the_results(imported_run, tmp_path):
    path = shutil.copytree(imported_run.path, tmp_path / "copy")
    for file in (path / "summary.json", *path.glob("**/predictions.parquet")):
        file.unlink()
    pd.testing.assert_frame_equal(stocktui.resume(path).predictions(), imported_run.predictions())


def test_leaked_scores_get_no_verdict_and_count_as_another_trial(tmp_path):
    import_matrix(SCORES, tmp_path, universe=None)
    run = import_matrix(TRADABLE_RETURNS + NOISE, tmp_path, universe=None)
    summary = run.summary()
    assert (summary["ranking"]["result"], summary["flaw"], summary["tries"]) == (
        "no_evidence",
        "look_ahead",
        2,
    )
    assert stocktui.backtest(run).flaw == "look_ahead"


def test_scores_that_end_early_give_a_stale_next_forecast(tmp_path):
    run = import_matrix(SCORES.iloc[:120], tmp_path)
    assert run.summary()["ranking"]["days"] == 120
    assert set(run.next()["origin_date"]) == {DATES[119]}
    assert any("out of date" in warning for warning in run.summary()["warnings"])


def write_qlib_layout(path):
    table = ROWS.assign(symbol="SZ" + ROWS["symbol"].str[:6])
    table.set_axis(["datetime", "instrument", "score"], axis=1).to_csv(path, index=False)


WRITERS = {
    "qlib": write_qlib_layout,
    "row numbers": lambda path: ROWS.to_csv(path),
    "no header": lambda path: ROWS.to_csv(path, index=False, header=False),
    "symbol first": lambda path: ROWS[["symbol", "date", "score"]].to_csv(path, index=False, header=False),
    "unnamed series": lambda path: ROWS.set_index(["date", "symbol"])["score"].rename(None).to_csv(path),
    "lost zeros": lambda path: ROWS.assign(symbol=ROWS["symbol"].str[:6].astype(int)).to_csv(
        path, index=False
    ),
    "german": lambda path: ROWS.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "utf-16": lambda path: ROWS.to_csv(path, index=False, sep="\t", encoding="utf-16", date_format="%Y%m%d"),
    "chinese": lambda path: ROWS.to_csv(path, index=False, header=["日期", "代码", "得分"], encoding="gbk"),
    "parquet": lambda path: ROWS.set_index(["date", "symbol"]).to_parquet(path),
    "wide": lambda path: SCORES.iloc[:30, :4].to_csv(path),
    "repeated and reversed": lambda path: pd.concat([ROWS, ROWS[:9]])[::-1].to_csv(path, index=False),
    "extra column": lambda path: ROWS.assign(label=1.5).to_csv(path, index=False),
}


def align_source(source, **settings):
    panel = Panel.from_bar_dates(dict.fromkeys(SYMBOLS[:4], DATES[:30].to_numpy("datetime64[D]")))
    return align_scores(load_scores(source, DataSettings(**settings)), panel)


@pytest.mark.parametrize("variant", WRITERS)
def test_file_variants_give_the_same_scores(tmp_path, variant):
    WRITERS[variant](tmp_path / "scores")
    aligned = align_source(tmp_path / "scores")
    np.testing.assert_allclose(aligned.held, SCORES.iloc[:30, :4])
    assert aligned.warnings == []


def test_weekend_scores_count_for_friday_and_are_held_for_the_week():
    fridays = ROWS[ROWS["date"].dt.day_of_week == 4]
    aligned = align_source(fridays.assign(date=fridays["date"] + pd.Timedelta(days=2)))
    expected = SCORES.iloc[4:30:5, :4].reindex(DATES[:30]).ffill()
    np.testing.assert_allclose(aligned.held, expected)


def test_conflicting_scores_need_the_duplicates_setting():
    rows = pd.concat([ROWS, ROWS[:1].assign(symbol="SZ000001", score=7.0)])
    with pytest.raises(InputError, match=r"different scores for 2018-01-01, on lines 1.* 121"):
        align_source(rows)
    assert align_source(rows, duplicates="last").held[0, 0] == 7


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.assign(score="high"), "'high' on line 1 is not a number"),
        (ROWS.assign(date="soon"), "'soon' on line 1 is not a date"),
        (ROWS.assign(score=np.nan), "it has no score"),
        (ROWS.drop(columns="symbol"), "no symbol column"),
        (ROWS.rename(columns={"score": "a"}).assign(b=1.0), "--column"),
        (ROWS.assign(symbol=ROWS["symbol"] + "X"), "No scored symbol"),
        (ROWS.assign(date=ROWS["date"] + pd.Timedelta(days=400)), "share no date"),
    ],
)
def test_unusable_scores_are_rejected(rows, message):
    with pytest.raises(InputError, match=message):
        align_source(rows)


class MarkerWriter:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["pred.pkl", "pred.csv"])
def test_pickle_is_refused_without_being_loaded(cli, tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(MarkerWriter(tmp_path / "marker")))
    status, _, error = cli("import-scores", tmp_path / name, "demo:universe")
    assert status == 2
    assert f"pd.read_pickle('{tmp_path / name}').to_csv('scores.csv')" in error
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("seed", range(2))
def test_leak_screen_separates_honest_scores_from_leaks(seed):
    returns, noise, volumes, ranges = map(pd.DataFrame, np.random.default_rng(seed).normal(size=(4, 400, 60)))
    tradable = {horizon: returns.rolling(horizon).sum().shift(-horizon - 1) for horizon in (1, 5, 20)}
    market = MarketMatrices(
        returns=returns.to_numpy(),
        log_volumes=volumes.to_numpy(),
        ranges=ranges.to_numpy(),
        tradable_returns={horizon: values.to_numpy() for horizon, values in tradable.items()},
    )
    momentum = returns.rolling(120).sum()
    honest = [
        0.14 * (tradable[1] + 0.6 * tradable[1].shift(-1)) + noise,
        0.09 * tradable[1] + noise,
        momentum,
        -returns,
        volumes,
        noise,
    ]
    leaked = [
        0.25 * tradable[1] + noise,
        0.15 * tradable[1] + noise,
        -tradable[1],
        0.1 * tradable[20] + noise,
        momentum.shift(-1),
        volumes.rolling(20).mean().shift(-1),
        pd.concat([(tradable[1] + noise)[:70], noise[70:]]),
    ]
    assert [find_score_leak(scores.to_numpy(), market) for scores in honest] == [None] * len(honest)
    assert None not in [find_score_leak(scores.to_numpy(), market) for scores in leaked]
