import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

from stocktui.engine.models.estimators.cascade import CascadeForestClassifier
from stocktui.engine.models.estimators.forest import LightForest


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_cascade_passes_the_scikit_learn_estimator_checks():
    results = check_estimator(CascadeForestClassifier(n_trees=5, max_layers=2, random_state=0))
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(("load_dataset", "min_accuracy"), [(load_digits, 0.965), (load_breast_cancer, 0.94)])
def test_accuracy_on_standard_datasets(load_dataset, min_accuracy):
    train, test, train_labels, test_labels = train_test_split(*load_dataset(return_X_y=True), random_state=0)
    assert (
        CascadeForestClassifier(30, random_state=0).fit(train, train_labels).score(test, test_labels)
        > min_accuracy
    )


def test_layers_are_reported_and_those_after_the_best_are_dropped():
    train, validation, labels, validation_labels = train_test_split(
        *load_breast_cancer(return_X_y=True), random_state=0
    )
    layers = []
    cascade = CascadeForestClassifier(5, random_state=0).fit(
        train, labels, validation, validation_labels, lambda *layer: layers.append(layer)
    )
    depths, scores, best_depths = zip(*layers, strict=True)
    assert depths == tuple(range(1, len(cascade.layers_) + 3))
    assert best_depths[-1] == len(cascade.layers_)
    assert cascade.score(validation, validation_labels) == max(scores)


@pytest.mark.parametrize("scoring", ["accuracy", "log_loss"])
def test_scores_are_finite_without_out_of_bag_trees_and_with_an_unseen_class(scoring):
    inputs = np.random.default_rng(0).normal(size=(60, 4))
    labels = (inputs[:, 0] > 0) * 2
    cascade = CascadeForestClassifier(1, scoring=scoring, random_state=0).fit(
        inputs, labels, inputs, np.arange(60) % 4
    )
    assert np.isfinite(cascade.scores_).all()
    np.testing.assert_allclose(cascade.predict_proba(inputs).sum(axis=1), 1)


def test_out_of_bag_predictions_exclude_the_trees_fitted_on_the_row():
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(1000, 5)).astype(np.float32), rng.integers(2, size=1000)
    one_hot = np.eye(2)[labels]
    forest = LightForest(15).fit(inputs, one_hot)
    assert (forest.predict(inputs).argmax(axis=1) == labels).mean() > 0.9
    assert (forest.predict_out_of_bag(inputs, one_hot).argmax(axis=1) == labels).mean() < 0.56
    single_tree_predictions = LightForest(1).fit(inputs, one_hot).predict_out_of_bag(inputs, one_hot)
    assert np.isclose(single_tree_predictions, one_hot.mean(axis=0)).all(axis=1).sum() == 632
