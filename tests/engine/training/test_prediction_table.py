"""The predictions table compared with the source file, formulas and reference libraries."""

import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from sklearn.linear_model import GammaRegressor, LogisticRegression

import stocktui
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS, PREDICTION_COLUMNS
from tests.engine.helpers import ALL_MODELS, SMALL_MODEL_SETTINGS, simulate_market

HAR_PRIOR = np.array([0.15, 0.2, 0.2, 0.15, 0.15, 0.05])


def index_by_date(frame):
    return frame.set_index(pd.to_datetime(frame["trade_date"].astype(str)))


def test_the_table_has_every_test_day_with_the_source_returns(full_run):
    source = index_by_date(simulate_market().iloc[:-20]).loc["2011-09-01":]
    assert (source["pre_close"] != source["close"].shift()).iloc[1:].any(), (
        "the test period must include a dividend"
    )
    table = pd.read_csv(full_run.path / "predictions.csv", parse_dates=["date", "origin_date"])
    assert list(table.columns) == PREDICTION_COLUMNS
    assert set(table["model"]) == {*ALL_MODELS, "no-change", "frequency", "har", "garch"}
    for _, model_rows in table.groupby("model"):
        assert list(model_rows["date"]) == list(source.index)
        assert list(model_rows["fold"]) == list(source.index.year - 2011)
        assert list(model_rows["origin_date"][1:]) == list(source.index[:-1])
        np.testing.assert_allclose(model_rows["actual_return"], source["pct_chg"] / 100, atol=1e-6)
        np.testing.assert_allclose(model_rows["actual_close"], source["close"])
        np.testing.assert_allclose(
            model_rows["pred_close"], source["pre_close"].to_numpy() * (1 + model_rows["pred_return"])
        )


def test_each_forecast_is_complete_and_consistent(full_run):
    table = full_run.predictions().query("model in @ALL_MODELS")
    assert table.drop(columns="score").notna().all().all()
    assert (table[CLASS_PROBABILITY_COLUMNS] > 0).all().all()
    np.testing.assert_allclose(table[CLASS_PROBABILITY_COLUMNS].sum(axis=1), 1)
    np.testing.assert_allclose(table["p_up"], table["p_rise"] + table["p_big_rise"])
    assert ((table["close_lo"] < table["pred_close"]) & (table["pred_close"] < table["close_hi"])).all()
    blend = table.query("model == 'blend'")
    low = blend["close_lo"] / blend["pred_close"] * (1 + blend["pred_return"]) - 1
    assert ((blend["p_big_fall"] > 0.05) == (low < -0.03)).all()


@pytest.mark.parametrize("target", ["close", "open"])
def test_longer_horizons_compound_the_files_returns(target):
    frame = index_by_date(simulate_market())
    run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="linear", horizon=4, target=target)
    table = run.predictions().query("model == 'linear'").set_index("date")
    total_return_index = (frame["close"] / frame["pre_close"]).cumprod() * frame[target] / frame["close"]
    np.testing.assert_allclose(
        table["actual_return"], total_return_index.pct_change(4)[table.index], atol=1e-9
    )
    row_offsets = frame.index.get_indexer(table.index) - frame.index.get_indexer(table["origin_date"])
    assert set(row_offsets) == {4 + (target == "open")}
    assert run.config.class_thresholds == pytest.approx((-0.06, 0.06))
    assert set(run.next()["origin_date"]) == {frame.index[-1]}


def test_the_baselines_match_the_libraries_fitted_directly():
    frame = index_by_date(simulate_market(1500, events=False))
    table = stocktui.run(
        simulate_market(1500, events=False), **SMALL_MODEL_SETTINGS, models="linear", test_start="2015-01-01"
    ).predictions()
    returns = frame["close"] / frame["pre_close"] - 1
    ranges = (
        np.log(frame["high"] / frame["low"]) ** 2 / np.log(16)
        + np.log(frame["open"] / frame["pre_close"]) ** 2
    )
    floor = 0.02 * ranges.rolling(250, min_periods=1).mean()
    inputs = pd.concat(
        [np.log(ranges.rolling(days, min_periods=1).mean().clip(floor)) for days in (1, 5, 22, 66, 250)]
        + [np.log(frame["vol"] / frame["vol"].rolling(22).mean())],
        axis=1,
    ).shift()[23:]
    train_inputs, test_inputs = inputs[:"2014"].to_numpy(), inputs["2015":].to_numpy()
    train_returns = returns[inputs[:"2014"].index]
    classes = pd.cut(train_returns, [-1, -0.03, -1e-12, 0.03, 1], labels=False)
    tables_by_model = dict(list(table.groupby("model")))

    np.testing.assert_allclose(
        tables_by_model["frequency"][CLASS_PROBABILITY_COLUMNS].iloc[0],
        np.bincount(classes) / len(classes),
        atol=2e-3,
    )
    # The priors are expressed as a change of basis for the logit, and as an offset for the variance.
    basis = np.column_stack([HAR_PRIOR, 0.1 * np.eye(len(HAR_PRIOR))])
    logit = LogisticRegression(alpha=1, max_iter=1000).fit(train_inputs @ basis, classes)
    probabilities = tables_by_model["har"][CLASS_PROBABILITY_COLUMNS].to_numpy()
    assert np.abs(probabilities - logit.predict_proba(test_inputs @ basis)).mean() < 0.002
    variance_ratios = (train_returns**2 + 1e-12) / np.exp(train_inputs @ HAR_PRIOR)
    gamma = GammaRegressor(alpha=150 / len(train_returns)).fit(train_inputs, variance_ratios)
    expected_variance = gamma.predict(test_inputs) * np.exp(test_inputs @ HAR_PRIOR)
    np.testing.assert_allclose(tables_by_model["har"]["sigma"], np.sqrt(expected_variance), rtol=0.03)
    garch = arch_model(100 * np.log1p(returns[22:]), mean="zero").fit(last_obs="2015-01-01", disp="off")
    expected = np.sqrt(garch.forecast(start="2014-12-31").variance.dropna().to_numpy()[:-1, 0]) / 100
    np.testing.assert_allclose(tables_by_model["garch"]["sigma"], expected, rtol=0.03)


def test_a_class_that_training_never_saw_keeps_its_column():
    run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="lstm-rf-df,blend", big_rise=0.5)
    probabilities = run.predictions().dropna(subset="p_up")[CLASS_PROBABILITY_COLUMNS]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities["p_big_rise"].max() < 0.02
    assert run.summary()["classification"]["lstm-rf-df"]["classes"]["per_class"]["big_rise"]["recall"] is None


def test_a_source_with_only_closes_is_forecast():
    run = stocktui.run(simulate_market()[["trade_date", "close"]], **SMALL_MODEL_SETTINGS)
    assert np.isfinite(
        run.next().set_index("model").loc["blend", ["pred_close", "sigma"]].astype(float)
    ).all()
    with pytest.raises(stocktui.InputError, match="open"):
        stocktui.run(simulate_market()[["trade_date", "close"]], **SMALL_MODEL_SETTINGS, target="open")


def test_the_next_forecast_date_skips_the_spring_festival(market_data):
    path = market_data / "paper/601318.SH.csv"
    run = stocktui.run(
        path, **SMALL_MODEL_SETTINGS, models="lstm-tcn", end="2024-02-08", test_start="2023-01-01"
    )
    source = index_by_date(pd.read_csv(path)).sort_index().loc["2023":"2024-02-08"]
    table = run.predictions().query("model == 'lstm-tcn'")
    np.testing.assert_allclose(table["actual_return"], source["pct_chg"] / 100, atol=1e-6)
    assert set(run.next()["date"]) == {pd.Timestamp("2024-02-19")}
