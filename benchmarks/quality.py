"""Measure forecast quality on a directory of stocks, against baselines fitted on the same folds.

Usage: .venv/bin/python benchmarks/quality.py DIRECTORY [--period holdout] [--pooled] [--set KEY=VALUE ...]
With --set pretrained=RUN, each stock starts from the network of that universe run.
A pooled run is also compared with LightGBM: .venv-uv/bin/uv pip install lightgbm
"""

import argparse
import time

import numpy as np
import pandas as pd

import stocktui
from stocktui.engine.config.parsing import parse_assignments
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS
from stocktui.engine.core.return_classes import classify_returns
from stocktui.engine.events import BlendWeights
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.model_selection.walk_forward import plan_folds
from stocktui.engine.models.prepared_fold import PreparedFold

PERIODS = {
    "development": {"start": "2008-01-01", "test_start": "2015-01-01", "end": "2018-12-31"},
    "holdout": {"start": "2008-01-01", "test_start": "2019-01-01"},
}
TUNED_LIGHTGBM_PARAMETERS = {
    "n_estimators": 200,
    "learning_rate": 0.02,
    "num_leaves": 15,
    "min_child_samples": 200,
    "colsample_bytree": 0.5,
    "subsample": 0.8,
    "subsample_freq": 1,
}
LOG_LOSS_SKILL, QLIKE_GAIN = "log-loss skill %", "QLIKE gain"


def compute_symbol_scores(run):
    """Return the scores by model and symbol, computed independently of stocktui's evaluation code."""
    table = run.predictions().dropna(subset="actual_return")
    actual_returns = table["actual_return"]
    actual_classes = classify_returns(actual_returns, run.config.class_thresholds)
    probabilities = table[CLASS_PROBABILITY_COLUMNS].to_numpy()
    is_in_interval = table["actual_close"].between(table["close_lo"], table["close_hi"])
    is_direction_correct = (table["p_up"] >= 0.5) == (actual_returns >= 0)
    row_scores = table[["model", "symbol"]].assign(
        log_loss=-np.log(probabilities[np.arange(len(table)), actual_classes]),
        qlike=np.log(table["sigma"] ** 2) + actual_returns**2 / table["sigma"] ** 2,
        squared_error=(table["pred_close"] - table["actual_close"]) ** 2,
        coverage=is_in_interval.where(table["close_lo"].notna()).astype(float),
        hit_rate=is_direction_correct.where(table["p_up"].notna()).astype(float),
    )
    means = row_scores.groupby(["model", "symbol"]).mean()
    return pd.DataFrame(
        {
            LOG_LOSS_SKILL: 100 * (1 - means["log_loss"] / means["log_loss"]["frequency"]),
            QLIKE_GAIN: means["qlike"]["frequency"] - means["qlike"],
            "RMSE ratio": np.sqrt(means["squared_error"] / means["squared_error"]["no-change"]),
            "coverage %": 100 * means["coverage"],
            "hit rate %": 100 * means["hit_rate"],
        }
    )


def compute_mean_ensemble_weights(run):
    """Return each model's ensemble weight by output, in percent, averaged over symbols and folds."""
    weights = [
        pd.DataFrame(event.shares) for event in run.open_journal().read() if isinstance(event, BlendWeights)
    ]
    return 100 * sum(weights).add_suffix(" weight %") / len(weights)


def compute_lightgbm_rank_ic(run):
    """Return the mean next-day RankIC of three LightGBM variants on the features and folds of `run`."""
    from lightgbm import LGBMRegressor

    table = build_feature_table(map(run.bars, run.symbols), run.config)
    metadata = table.row_metadata
    fold_predictions = []
    for fold in plan_folds(metadata, run.config, "pool"):
        prepared = PreparedFold.from_rows(
            table, fold.get_train_rows(metadata), fold.get_test_rows(metadata), run.config
        )
        train_rows, test_rows = prepared.split.train_rows, prepared.split.scored_test_rows
        train_inputs = table.get_features(train_rows, prepared.scaler.candidates)
        test_inputs = table.get_features(test_rows, prepared.scaler.candidates)
        returns = table.get_metadata_column("actual_return", train_rows)
        ranks = prepared.return_ranks.get_ranks(train_rows)
        variants = {
            "LightGBM, defaults, on returns": ({}, returns),
            "LightGBM, defaults, on ranks": ({}, ranks),
            "LightGBM, tuned, on ranks": (TUNED_LIGHTGBM_PARAMETERS, ranks),
        }
        predictions = {
            name: LGBMRegressor(verbose=-1, n_jobs=1, **parameters)
            .fit(train_inputs, target)
            .predict(test_inputs)
            for name, (parameters, target) in variants.items()
        }
        fold_predictions.append(
            metadata.iloc[test_rows][["origin_date", "actual_return"]].assign(**predictions)
        )
    by_date = pd.concat(fold_predictions).groupby("origin_date")[["actual_return", *variants]]
    daily_rank_ic = by_date.apply(lambda cross_section: cross_section.rank().corr()["actual_return"])
    return daily_rank_ic.mean()[list(variants)]


def print_scores(run):
    """Print each model's mean scores and ensemble weights, and compare the blend with HAR."""
    symbol_scores = compute_symbol_scores(run)
    table = symbol_scores.groupby("model").mean().join(compute_mean_ensemble_weights(run))
    table.insert(1, "over HAR's", table[LOG_LOSS_SKILL] / table.loc["har", LOG_LOSS_SKILL])
    print(table.round(4).to_string(na_rep=""))
    win_counts = (symbol_scores.loc["blend"] > symbol_scores.loc["har"]).sum()
    print(
        "Symbols on which the blend beats HAR: "
        f"{win_counts[LOG_LOSS_SKILL]} by log loss, {win_counts[QLIKE_GAIN]} by QLIKE."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory")
    parser.add_argument("--period", choices=PERIODS, default="development")
    parser.add_argument("--pooled", action="store_true")
    parser.add_argument("--no-peers", action="store_true", help="skip the comparison with LightGBM")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    start_time = time.monotonic()
    settings = PERIODS[options.period] | parse_assignments(options.set)
    run = stocktui.run(options.directory, pooled=options.pooled, **settings)
    summary = run.summary()
    print(
        f"{len(summary['symbols'])} symbols, {summary['first_date']} to {summary['last_date']}, "
        f"in {time.monotonic() - start_time:.0f} s. Means over symbols:"
    )
    print_scores(run)
    for verdict in summary["verdicts"].values():
        print(verdict["text"])
    if options.pooled:
        print(pd.DataFrame(summary["ranking"]["models"]).T.round(4).to_string())
        if not options.no_peers:
            print(compute_lightgbm_rank_ic(run).round(4).to_string())


if __name__ == "__main__":
    main()
