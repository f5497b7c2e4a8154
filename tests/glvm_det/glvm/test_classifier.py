"""The estimator, against scikit-learn and against the models that it generalises."""

import pickle

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from glvm_det.glvm.classifier import GLVMClassifier
from glvm_det.glvm.forms import Canonical, Simple


def scenes(seed, count=120):
    """Offices have a desk. So do some other rooms, but those also have a stove."""
    rng = np.random.default_rng(seed)
    labels = np.array(["office", "kitchen", "kitchen"])[np.arange(count) % 3]
    bags = [rng.normal(0, 0.3, (rng.integers(3, 7), 6)) for _ in labels]
    for index, bag in enumerate(bags):
        if index % 3 < 2:
            bag[0, 0] += 3
        if index % 3 == 1:
            bag[1, 1] += 3
    return bags, labels


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_without_latent_variables_it_is_a_linear_svm(loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 8))
    y = np.sign(x[:, 0] + rng.normal(size=150) + 0.5)
    reference = LinearSVC(C=0.5, loss=loss, tol=1e-8, max_iter=10**6).fit(x, y)
    losses = np.maximum(1 - y * reference.decision_function(x), 0) ** (1 + (loss != "hinge"))
    expected = (np.sum(reference.coef_**2) + reference.intercept_[0] ** 2) / 2 + 0.5 * losses.sum()

    ours = GLVMClassifier(Simple(1, 0), C=0.5, loss=loss, tol=1e-5, random_state=0).fit(x, y)
    assert ours.objectives_[-1] == pytest.approx(expected, rel=1e-4)
    assert ours.coef_ == pytest.approx(reference.coef_[0], abs=0.02)


def test_without_negative_variables_it_is_a_latent_svm():
    bags, labels = scenes(0, 30)
    y, start = np.where(labels == "office", 1, -1), np.ones(6)

    weights = start  # Felzenszwalb et al.'s coordinate descent
    for _ in range(3):
        kept = [b[[np.argmax(b @ weights)]] if s > 0 else b for b, s in zip(bags, y, strict=True)]

        def convex(w, kept=kept):
            margins = y * np.array([np.max(bag @ w) for bag in kept])
            return w @ w / 2 + 0.1 * np.sum(np.maximum(1 - margins, 0) ** 2)

        for _ in range(3):
            weights = minimize(convex, weights, method="Nelder-Mead", tol=1e-6).x

    ours = GLVMClassifier(
        Simple(1, 0), C=0.1, loss="squared_hinge", intercept_scaling=0, tol=1e-6, max_iter=3
    )
    assert ours.fit(bags, y, coef_init=start).coef_ == pytest.approx(weights, abs=0.01)


def test_the_simple_form_has_the_loss_of_a_binary_latent_structural_svm():
    bags, labels = scenes(1, 30)
    model = GLVMClassifier(Simple(1, 1), intercept_scaling=0, random_state=0).fit(bags, labels)
    by_class = dict(zip(["office", "kitchen"], model.coef_.reshape(2, 6), strict=True))
    losses = [  # equation 14
        max(np.max(bag @ w) + (name != label) for name, w in by_class.items())
        - np.max(bag @ by_class[label])
        for bag, label in zip(bags, labels, strict=True)
    ]
    expected = np.sum(model.coef_**2) / 2 + sum(losses)
    assert model.objectives_[-1] == pytest.approx(expected, rel=1e-4)


def test_the_simple_form_is_a_linear_classifier_on_mid_level_parts():
    bags, labels = scenes(2, 30)
    model = GLVMClassifier(Simple(2, 3), random_state=0).fit(bags, labels)
    pooled = np.array([np.max(bag @ model.coef_.reshape(5, 6).T, axis=0) for bag in bags])
    expected = pooled @ [1, 1, -1, -1, -1] + model.intercept_
    assert model.decision_function(bags) == pytest.approx(expected, abs=1e-4)


def test_the_canonical_form_plays_minimax():
    bags = np.random.default_rng(0).normal(size=(20, 2, 3, 2, 3, 4))
    model = GLVMClassifier(Canonical(), random_state=0).fit(bags, np.arange(20) % 2)
    expected = (bags @ model.coef_).min(4).max(3).min(2).max(1) + model.intercept_
    assert model.decision_function(bags) == pytest.approx(expected, abs=1e-5)
    assert np.all(np.diff(model.objectives_) <= 1e-6)


def test_a_search_finds_that_counter_evidence_helps():
    forms = [Simple(2, 0), Simple(1, 1)]
    search = GridSearchCV(GLVMClassifier(random_state=0), {"form": forms}, cv=2).fit(*scenes(3))
    without, with_negative = search.cv_results_["mean_test_score"]
    assert with_negative > without + 0.1
    assert pickle.loads(pickle.dumps(search.best_estimator_)).score(*scenes(4)) > 0.95


def test_bad_input_is_refused():
    bags, labels = scenes(0, 6)
    with pytest.raises(ValueError, match="two classes"):
        GLVMClassifier().fit(bags, np.arange(6))
    with pytest.raises(ValueError, match="5 features, not 6"):
        GLVMClassifier().fit(bags, labels).predict([np.zeros((2, 5))])
    with pytest.raises(ValueError, match="NaN"):
        GLVMClassifier().fit([bag * np.nan for bag in bags], labels)
