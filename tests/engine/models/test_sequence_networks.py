"""A universe's sequence networks, the models stacked on them, and their feature attribution."""

import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import Cancelled
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.events import Epoch, ignore_event
from stocktui.engine.features.factors import DAILY_INPUTS
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.model_selection.walk_forward import plan_folds
from stocktui.engine.models.neural.sequences import (
    SEQUENCE_LENGTH,
    WARM_UP_SESSIONS,
    BatchSampler,
    SequenceReader,
    SequenceTargets,
)
from stocktui.engine.models.neural.trainer import DivergenceError
from stocktui.engine.models.predictor import load_tensorflow_predictor
from stocktui.engine.models.serialization import deserialize_model, serialize_model
from stocktui.engine.training.attribution import compute_attributions
from stocktui.engine.training.fold_job import FoldJob

STACKED_MODELS = ("lstm-tcn", "lstm-rf", "lstm-rf-df")
SETTINGS = {
    "models": STACKED_MODELS,
    "refit": "never",
    "test_start": "2012-01-01",
    "sequence_steps": 120,
    "sequence_units": 8,
    "ensemble": 1,
    "sequence_learning_rate": 0.005,
    "stack_trees": 8,
    "cascade_trees": 5,
    "cascade_layers": 2,
    "cache_mb": 0,
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sequence")
    universe = simulate_universe(symbol_count=30, member_count=20, session_count=600, signal_strength=0.4)
    universe.members.to_csv(directory / "members.csv", index=False)
    universe_path = str(directory / "members.csv")
    config = RunConfig.from_settings(**SETTINGS, universe=universe_path)
    table = build_feature_table(stocktui.load(universe.bars, universe=universe_path), config)
    return FoldJob("(pool)", table, plan_folds(table.row_metadata, config, "(pool)")[0], config, directory)


@pytest.fixture(scope="module")
def event_log():
    return []


@pytest.fixture(scope="module")
def runner(job, event_log):
    runner = job.build_runner(event_log.append, None)
    runner.run_stage("lstm-rf-df")
    return runner


def predict_rows(runner, name, rows=None, table=None, model=None):
    """Return the forecast of the stage `name`, bypassing the runner's caches."""
    fold = runner.build_fold_data(name)
    fold = replace(fold, table=table or fold.table, cache={})
    return (model or runner.get_model(name)).predict(
        fold, fold.split.test_rows.copy() if rows is None else rows
    )


def compute_rank_ic(table, forecast):
    labels = pd.Series(table.get_metadata_column("return_rank_1", forecast.index), forecast.index).dropna()
    sessions = table.panel.date_indices[labels.index]
    return labels.groupby(sessions).corr(forecast["score"], method="spearman").mean()


def fit_network(job, directory, table=None, **settings):
    job = replace(
        job, table=table or job.table, config=job.config.with_changes(**settings), directory=directory
    )
    return job.build_runner(ignore_event, None).get_model("lstm-tcn")


@pytest.mark.parametrize("name", STACKED_MODELS)
def test_model_finds_planted_signal_and_forecasts_sigma(runner, job, name):
    forecast = predict_rows(runner, name)
    assert compute_rank_ic(job.table, forecast) > 0.1
    assert np.isfinite(forecast[["mean", "sigma", "up", "score"]]).all(axis=None)
    returns = job.table.get_metadata_column("actual_return", forecast.index)
    assert np.nanstd(returns / forecast["sigma"]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("name", "expected_layer"), [("lstm", "lstm"), ("tcn", "convolution")])
def test_ablation_has_one_of_the_two_layer_types(runner, job, name, expected_layer):
    assert compute_rank_ic(job.table, predict_rows(runner, name)) > 0.1
    spec = runner.get_model(name)._build_spec(runner.build_fold_data(name), DAILY_INPUTS)
    network = load_tensorflow_predictor(spec)
    layer_types = {layer.name.split("_")[0] for layer in network.model.layers}
    assert layer_types & {"lstm", "convolution"} == {expected_layer}


@pytest.mark.parametrize("name", STACKED_MODELS)
def test_forecast_is_independent_of_other_requested_rows(runner, name):
    expected = predict_rows(runner, name)
    rows = np.random.default_rng(0).choice(expected.index, 17, replace=False)
    actual = predict_rows(runner, name, rows)
    pd.testing.assert_series_equal(actual["score"], expected.loc[rows, "score"], check_exact=True)
    pd.testing.assert_frame_equal(actual, expected.loc[rows], rtol=1e-12)


@pytest.mark.parametrize("name", STACKED_MODELS)
def test_forecast_is_independent_of_later_rows_and_other_symbols(runner, job, name):
    table, panel = job.table, job.table.panel
    expected = predict_rows(runner, name)
    row = expected.index[len(expected) // 2]
    is_kept = (panel.symbol_indices == panel.symbol_indices[row]) & (np.arange(len(panel)) <= row)
    truncated_table = replace(
        table,
        panel=replace(panel.select_rows(is_kept), dates=panel.dates[: panel.date_indices[row] + 1]),
        row_metadata=table.row_metadata[is_kept].reset_index(drop=True),
        values=table.values[is_kept],
    )
    actual = predict_rows(runner, name, np.array([is_kept.sum() - 1]), truncated_table)
    np.testing.assert_allclose(actual.iloc[0], expected.loc[row], rtol=1e-12)


@pytest.mark.parametrize("name", STACKED_MODELS)
def test_deserialized_model_gives_same_forecast(runner, job, name):
    loaded = deserialize_model(name, serialize_model(name, runner.get_model(name)), job.config)
    assert loaded is not None
    pd.testing.assert_frame_equal(
        predict_rows(runner, name, model=loaded), predict_rows(runner, name), check_exact=True
    )


@pytest.mark.parametrize(("period", "unchanged_phase_count"), [("test", 3), ("blend", 2), ("stacking", 1)])
def test_phase_weights_are_independent_of_later_labels(runner, job, tmp_path, period, unchanged_phase_count):
    fold, network = runner.build_fold_data("lstm-tcn"), runner.get_model("lstm-tcn")
    first_row = {
        "test": fold.split.test_rows,
        "blend": fold.blend_validation_fold.split.test_rows,
        "stacking": network.select_stacking_rows(fold),
    }[period][0]
    sessions, metadata = job.table.panel.date_indices, job.table.row_metadata.copy()
    # Negate each label that ends after the period's first session.
    for horizon in (1, 5):
        metadata.loc[sessions + 1 + horizon > sessions[first_row], f"return_rank_{horizon}"] *= -1
    # Feature elimination reads the stacking rows, so its result is fixed in that case.
    features = tuple(network.member_features[0]) if period == "stacking" else ()
    refitted = fit_network(job, tmp_path, replace(job.table, row_metadata=metadata), features=features)
    is_unchanged = list(
        map(np.array_equal, refitted.member_weights[0], network.member_weights[0], strict=True)
    )
    assert is_unchanged == [phase < unchanged_phase_count for phase in range(3)]


def test_blend_validation_rows_are_forecast_without_final_weights(runner):
    fold, network = runner.build_fold_data("lstm-tcn"), runner.get_model("lstm-tcn")
    inner_fold, rows = fold.blend_validation_fold, fold.split.validation_rows
    modified = deserialize_model("lstm-tcn", serialize_model("lstm-tcn", network), fold.config)
    modified.member_weights[0][-1] = np.zeros_like(network.member_weights[0][-1])
    np.testing.assert_array_equal(modified.outputs(inner_fold, rows), network.outputs(inner_fold, rows))
    assert not modified.outputs(fold, rows).any()


def test_epoch_events_report_rank_ic_only_out_of_sample(runner, event_log):
    epochs = [event for event in event_log if isinstance(event, Epoch)]
    assert [(event.epoch, event.max_epochs) for event in epochs] == [(1, 3), (2, 3), (3, 3)]
    assert epochs[-1].validation_rank_ic is None
    inner_fold = runner.build_fold_data("lstm-tcn").blend_validation_fold
    forecast = runner.get_forecast("lstm-tcn", inner_fold, inner_fold.split.test_rows)
    assert epochs[1].validation_rank_ic == pytest.approx(
        compute_rank_ic(inner_fold.table, forecast), abs=0.05
    )


def test_ensemble_without_holdout_has_one_phase_per_distinct_member(job, tmp_path):
    network = fit_network(job, tmp_path, models=("lstm-tcn",), holdout=0, ensemble=2, sequence_steps=3)
    (first_weights,), (second_weights,) = network.member_weights
    assert len(first_weights) < len(second_weights)
    daily_features, all_features = network.member_features
    assert daily_features == DAILY_INPUTS
    assert set(DAILY_INPUTS) < set(all_features)


def test_members_are_independent_of_the_thread_count(job, tmp_path):
    settings = {"models": ("lstm-tcn",), "ensemble": 2, "sequence_steps": 12}
    serial = fit_network(job, tmp_path / "serial", **settings)
    parallel = fit_network(replace(job, threads=2), tmp_path / "parallel", **settings)
    for expected, actual in zip(serial.member_weights, parallel.member_weights, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("layer_type", ["convolution", "lstm"])
def test_time_major_layer_matches_keras_in_outputs_and_gradients(layer_type):
    import keras
    import tensorflow as tf

    from stocktui.engine.models.neural.sequence_layers import CausalConvolution, FusedLSTM

    rng = np.random.default_rng(0)
    inputs = tf.constant(rng.normal(size=(3, 12, 5)), tf.float32)
    if layer_type == "lstm":
        layer, reference = FusedLSTM(4, 12), keras.layers.LSTM(4, return_sequences=True)
    else:
        layer = CausalConvolution(4, 3, 4, 12)
        reference = keras.layers.Conv1D(4, 3, padding="causal", dilation_rate=4, activation="relu")
    layer.build((None, 5))
    reference.build(inputs.shape)
    weights = [rng.normal(size=weight.shape) for weight in reference.trainable_weights]
    reference.set_weights(weights)
    # `Conv1D` has the delayed tap first.
    layer.set_weights([np.vstack(weight[::-1]) if weight.ndim == 3 else weight for weight in weights])

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        matrix = layer(tf.reshape(tf.transpose(inputs, (1, 0, 2)), (-1, 5)))
        actual, expected = tf.transpose(tf.reshape(matrix, (12, 3, 4)), (1, 0, 2)), reference(inputs)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    gradients = tape.gradient(actual, [inputs, *layer.trainable_weights])
    expected_gradients = tape.gradient(expected, [inputs, *reference.trainable_weights])
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        is_kernel = expected_gradient.shape == (3, 5, 4)
        np.testing.assert_allclose(
            gradient, np.vstack(expected_gradient[::-1]) if is_kernel else expected_gradient, atol=1e-4
        )


def test_cancellation_stops_training(job, tmp_path):
    cancel = threading.Event()
    runner = replace(job, directory=tmp_path).build_runner(
        lambda event: isinstance(event, Epoch) and cancel.set(), cancel
    )
    with pytest.raises(Cancelled):
        runner.run_stage("lstm-tcn")


def test_sequence_rows_match_panel_grid(runner, job):
    panel, rng = job.table.panel, np.random.default_rng(0)
    grid = np.pad(
        panel.to_matrix(np.arange(len(panel)), -1), ((SEQUENCE_LENGTH,) * 2, (0, 0)), constant_values=-1
    )
    symbols = rng.integers(len(panel.symbols), size=500)
    starts = np.append(rng.integers(len(panel.dates), size=400), [0, len(panel.dates) - 1] * 50)
    expected = [
        grid[start + SEQUENCE_LENGTH - WARM_UP_SESSIONS :, symbol][:SEQUENCE_LENGTH]
        for symbol, start in zip(symbols, starts, strict=True)
    ]
    reader = SequenceReader(runner.build_fold_data("lstm-tcn"))
    np.testing.assert_array_equal(reader.find_rows(symbols, starts), expected)


def test_inputs_equal_the_arcsinh_of_the_scaled_features(job):
    fold = job.build_runner(ignore_event, None).build_fold_data("lstm-tcn")
    rows, names = np.arange(-1, len(job.table.panel) - 1)[None], job.table.columns[::-1]
    expected = np.arcsinh(1.5 * fold.inputs(rows, names))
    expected[0, 0] = 0
    np.testing.assert_array_equal(SequenceReader(fold).read_inputs(rows, names), expected)


def test_batch_has_targets_only_for_sampled_rows(runner, job):
    fold = runner.build_fold_data("lstm-tcn")
    sessions = job.table.panel.date_indices[fold.train]
    rows = fold.train[sessions == 100]
    _, targets = BatchSampler(job.table.panel, SequenceTargets(fold), rows).draw_batch(
        np.random.default_rng(0)
    )
    assert np.isnan(targets[:, 1:]).all()
    np.testing.assert_array_equal(np.sort(targets[:, 0, -2]), np.sort(fold.get_rank_labels(rows)[:, 0]))


def test_ranking_loss_matches_formula_with_missing_labels():
    from stocktui.engine.models.neural.losses import compute_ranking_loss

    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(12, WARM_UP_SESSIONS + 4, 5)).astype(np.float32)
    scored_outputs = outputs[:, WARM_UP_SESSIONS:]
    targets = scored_outputs + rng.normal(size=(12, 4, 5)).astype(np.float32)
    targets[rng.random(targets.shape) < 0.2] = np.nan
    expected = np.nanmean((scored_outputs - targets) ** 2, axis=(0, 1)).mean()
    for column, weight in ((3, 1), (4, 0.5)):
        for day_outputs, labels in zip(scored_outputs[..., column].T, targets[..., column].T, strict=True):
            is_known = ~np.isnan(labels)
            expected -= weight * pearsonr(day_outputs[is_known], labels[is_known]).statistic / 4
    assert float(compute_ranking_loss(outputs, targets)) == pytest.approx(expected, abs=1e-5)


def test_score_attribution_equals_substitution_in_whole_table(runner, job):
    table, fold = job.table, runner.build_fold_data("lstm-tcn")
    rows, attributions = table.get_last_rows(), list(compute_attributions(fold, "lstm-tcn"))
    assert [event.symbol for event in attributions] == list(table.row_metadata["symbol"].iloc[rows])
    scores = predict_rows(runner, "lstm-tcn", rows)["score"].to_numpy()
    for index, event in enumerate(attributions):
        feature_name, effect = next(iter(event.score.items()))
        values = table.values.copy()
        values[:, table.columns.index(feature_name)] = fold.prepared.scaler.means[feature_name]
        substituted = predict_rows(runner, "lstm-tcn", rows, replace(table, values=values))
        assert effect == pytest.approx(scores[index] - substituted["score"].iloc[index], abs=1e-6)


def test_divergence_error_names_sequence_learning_rate(job, tmp_path):
    with pytest.raises(DivergenceError, match="sequence_learning_rate=1e"):
        fit_network(job, tmp_path, sequence_learning_rate=1e30)
