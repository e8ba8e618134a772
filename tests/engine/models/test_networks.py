from dataclasses import replace

import numpy as np
import pytest

import stocktui
from stocktui.engine.events import Epoch
from stocktui.engine.models.neural.networks import Network
from stocktui.engine.models.neural.spec import NetworkSpec
from stocktui.engine.models.neural.trainer import Trainer
from stocktui.engine.models.protocols import PriceLevelProtocol, ReturnProtocol
from stocktui.engine.models.stacked import LstmForest, get_stacking_rows
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market

FIRST_PAPER_SPEC = NetworkSpec(
    window=10,
    input_width=6,
    output_count=1,
    style=PriceLevelProtocol.network_style,
    lstm_layers=1,
    lstm_units=64,
    tcn_filters=64,
    tcn_kernel=5,
    tcn_dropout=0.2,
)
SMALL_SPEC = NetworkSpec(
    window=3, input_width=4, output_count=1, style=ReturnProtocol.network_style, lstm_layers=1, lstm_units=4
)


def read_epochs(run):
    return [event for event in run.open_journal().read() if isinstance(event, Epoch)]


def test_the_first_papers_network_has_the_expected_parameter_count():
    from stocktui.engine.models.neural.architectures import build_keras_model, compute_dilations

    assert compute_dilations(10, 5) == (1, 2)
    lstm_count = 4 * 64 * (6 + 64 + 1)
    convolution_count = 4 * (5 * 64 * 64 + 64 + 64)
    output_count = 10 * 64 + 1
    assert build_keras_model(FIRST_PAPER_SPEC).count_params() == lstm_count + convolution_count + output_count


def test_the_convolutions_are_weight_normalised_and_causal():
    from stocktui.engine.models.neural.architectures import WeightNormTCN

    layer = WeightNormTCN(nb_filters=4, kernel_size=3, dilations=(1, 2))
    inputs = np.random.default_rng(0).normal(size=(5, 8, 4)).astype(np.float32)
    expected = np.array(layer(inputs))
    for weight in layer.tcn.trainable_variables:
        weight.assign(weight * np.arange(1, 5))
    np.testing.assert_allclose(layer(inputs), expected, atol=1e-5)
    inputs[:, -1] += 1
    np.testing.assert_allclose(layer(inputs)[:, :-1], expected[:, :-1], atol=1e-5)
    for gain in layer.gains.values():
        gain.assign(gain * 2)
    assert not np.allclose(layer(inputs)[:, :-1], expected[:, :-1], atol=0.1)


@pytest.mark.parametrize("tcn_filters", [0, 3])
def test_output_steps_are_causal_and_the_last_equals_a_single_step_network(tcn_filters):
    from stocktui.engine.models.neural.architectures import build_keras_model

    spec = replace(SMALL_SPEC, window=5, tcn_filters=tcn_filters, tcn_kernel=2)
    model, single_step_model = build_keras_model(replace(spec, output_steps=3)), build_keras_model(spec)
    single_step_model.set_weights(model.get_weights())
    windows = np.random.default_rng(0).normal(size=(6, 5, 4)).astype(np.float32)
    (outputs, hidden_states), (expected_outputs, expected_states) = model(windows), single_step_model(windows)
    np.testing.assert_allclose(outputs[:, -1:], expected_outputs, atol=1e-6)
    np.testing.assert_allclose(hidden_states, expected_states, atol=1e-6)
    windows[:, -2] += 1
    is_changed = ~np.isclose(model(windows)[0], outputs, atol=1e-6)
    assert is_changed.any(axis=(0, 2)).tolist() == [False, True, True]


def test_training_batches_pair_each_day_with_its_own_target_and_omit_validation_rows(monkeypatch):
    from stocktui.engine.models.neural.compiled import CompiledNetwork

    folds, batches, original_fit = [], [], Network.fit

    def record_fit(self, fold):
        folds.append(fold)
        original_fit(self, fold)

    def record_batch(self, state, batch, *_):
        batches.append(batch)
        return state, 1.0

    monkeypatch.setattr(Network, "fit", record_fit)
    monkeypatch.setattr(CompiledNetwork, "train_on_batch", record_batch)
    names = ["return_1", "gap", "range_var_22"]
    settings = SMALL_MODEL_SETTINGS | {"window": 6, "epochs": 20, "patience": 20}
    stocktui.run(simulate_market(1400), **settings, models="lstm", features=names)
    (fold,), (windows, targets) = folds, map(np.concatenate, zip(*batches, strict=True))
    assert targets.shape[1] == 4
    pairs = np.concatenate([windows[:, -4:, : len(names)], targets], axis=2)[np.isfinite(targets[..., 0])]
    expected_pairs = np.hstack([fold.inputs(fold.split.fit_rows, names), fold.targets(fold.split.fit_rows)])
    np.testing.assert_array_equal(np.unique(pairs, axis=0), np.unique(expected_pairs, axis=0))


def test_the_loss_ignores_unknown_targets():
    from stocktui.engine.models.neural.compiled import compute_masked_squared_error

    assert compute_masked_squared_error(np.float32([1, 5, 2]), np.float32([0, np.nan, 5])) == (1 + 9) / 2


def test_the_training_step_matches_keras_adam():
    import keras

    from stocktui.engine.models.neural.compiled import compute_masked_squared_error, get_compiled_network

    network, rng = get_compiled_network(SMALL_SPEC), np.random.default_rng(0)
    batch = rng.normal(size=(16, 3, 4)).astype(np.float32), rng.normal(size=(16, 1, 1)).astype(np.float32)
    reference = keras.Model(network.model.input, network.model.output[0])
    reference.compile(keras.optimizers.Adam(0.01, global_clipnorm=1.0), "mse")
    state = network.initialize_optimizer(
        np.concatenate([np.ravel(weight) for weight in reference.get_weights()])
    )
    for _ in range(5):
        state, loss = network.train_on_batch(state, batch, compute_masked_squared_error, 0.01, rng)
        reference.reset_metrics()
        assert loss == pytest.approx(float(reference.train_on_batch(*batch)), rel=1e-3)


def test_the_trainer_minimises_the_given_loss():
    from keras import ops

    from stocktui.engine.models.neural.compiled import get_compiled_network

    def compute_absolute_error(outputs, targets):
        return ops.mean(ops.abs(outputs - targets))

    network, rng = get_compiled_network(SMALL_SPEC), np.random.default_rng(0)
    windows, targets = np.zeros((5, 3, 4), np.float32), np.float32([1, 1, 1, 1, 21]).reshape(5, 1, 1)
    trainer = Trainer(network, compute_absolute_error, learning_rate=0.01, max_epochs=10, patience=1)
    initial_weights = network.initialize_weights(rng, 4, targets.mean(axis=0))
    weights = trainer.fit(initial_weights, lambda: [(windows, targets)] * 20, rng)
    outputs, _ = network.predict_on_batch(weights, windows)
    np.testing.assert_allclose(outputs, np.median(targets), atol=0.1)


def test_early_stopping_restores_the_best_epoch():
    settings = SMALL_MODEL_SETTINGS | {
        "models": "lstm-tcn",
        "epochs": 200,
        "patience": 2,
        "learning_rate": 0.002,
        "batch_size": 4,
    }
    run = stocktui.run(simulate_market(), **settings)
    losses = [event.validation_loss for event in read_epochs(run)]
    best_epoch = int(np.argmin(losses)) + 1
    assert len(losses) == best_epoch + 2
    truncated_run = stocktui.run(simulate_market(), **settings | {"epochs": best_epoch})
    assert truncated_run.predictions().equals(run.predictions())


def test_an_ensemble_trains_a_network_for_each_seed():
    run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="lstm-tcn", ensemble=3)
    assert len({event.loss for event in read_epochs(run) if event.epoch == 2}) == 3


def test_stacked_models_share_one_lstm_and_learn_on_its_validation_rows(monkeypatch):
    folds, original_fit = {}, LstmForest.fit

    def record_fit(self, fold):
        assert fold.split.is_blend_validation not in folds
        folds[fold.split.is_blend_validation] = fold
        original_fit(self, fold)

    monkeypatch.setattr(LstmForest, "fit", record_fit)
    run = stocktui.run(
        simulate_market(),
        **SMALL_MODEL_SETTINGS,
        models="lstm,lstm-rf,lstm-rf-df,blend",
        deep_lstm_rival=True,
    )
    assert [(event.stage, event.epoch) for event in read_epochs(run)] == [("deep-lstm", n) for n in (1, 2, 3)]
    outer_fold, inner_fold = folds[False], folds[True]
    outer_rows, inner_rows = get_stacking_rows(outer_fold), get_stacking_rows(inner_fold)
    assert outer_fold.split.fit_rows.max() < outer_rows.min() == inner_rows.min()
    assert inner_rows.max() < inner_fold.split.test_rows.min()
    assert inner_fold.split.test_rows.max() == outer_fold.train.max() < outer_fold.split.test_rows.min()
