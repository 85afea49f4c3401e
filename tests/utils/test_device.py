"""PyTorch devices against the default path. CUDA is tested too, where there is one."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)
from skgated._data import dataset
from skgated._recipes import table as table_recipe
from skgated._utils.device import move

torch = pytest.importorskip("torch")
pytest.importorskip("array_api_compat")

METHODS = "predict_proba decision_function hidden_proba input_gradient evidence"
METHODS += " transform reconstruct score_samples"


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def all_classes(monkeypatch):
    """A device samples no wrong classes, so the default path must not either."""
    monkeypatch.setattr(table_recipe, "_MIN_SAMPLED", 1e9)


def without_noise(estimator):
    """A device draws other random numbers, so only noiseless fits can be equal."""
    if isinstance(estimator, GatedSoftmaxClassifier):
        estimator.set_params(pretrain_steps=0)
    return estimator.set_params(corruption=None, tol=None)


@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs", "cg"])
def test_training_equals_the_default_path(
    estimator, table, output, device, solver, resident, monkeypatch
):
    X, y = table
    monkeypatch.setattr(dataset, "data_budget", lambda device: resident * 10**9)
    without_noise(estimator).set_params(solver=solver, early_stopping=True)
    weight = np.linspace(1, 2, 90)
    expected = clone(estimator).fit(X, y, weight)
    estimator.set_params(device=device).fit(X, y, weight)
    assert_allclose(estimator.validation_scores_, expected.validation_scores_, 1e-4)
    assert_allclose(output(estimator, X), output(expected, X), atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_method_equals_the_default_path(estimator, table, device, dtype):
    X, y = table[0].astype(dtype), table[1]
    methods = [getattr(estimator, m) for m in METHODS.split() if hasattr(estimator, m)]
    if isinstance(estimator, RelationalAutoencoder):
        methods.append(lambda X: estimator.analogy(X[:1], X[:, :4]))
    estimator.fit(X, y)
    expected = [method(X) for method in methods]
    estimator.set_params(device=device)
    for method, values in zip(methods, expected, strict=True):
        assert_allclose(method(X), values, atol=1e-4, strict=True)


@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy", "multinomial"])
@pytest.mark.parametrize("n_factors", [3, None])
def test_autoencoder_options_equal_the_default_path(table, device, loss, n_factors):
    model = RelationalAutoencoder(
        3, n_factors=n_factors, loss=loss, positive_mappings=True, tie_mappings=True
    )
    without_noise(model).set_params(max_iter=3, random_state=0)
    expected = clone(model).fit_transform(table[0])
    result = model.set_params(device=device).fit_transform(table[0])
    assert_allclose(result, expected, atol=1e-4)


NOISY = [
    GatedSoftmaxClassifier(20, generative_weight=0.1, corruption="gaussian"),
    GatedSoftmaxClassifier(10, n_factors=None, visible="bernoulli"),
    ConvolutionalGatedSoftmaxClassifier(
        8,
        image_shape=(8, 8),
        patch_size=6,
        pretrain_steps=10,
        corruption="flip",
        corruption_level=0.02,
        augment_rotation=5,
    ),
]


@pytest.mark.parametrize(
    "model", NOISY, ids=["factored", "unfactored", "convolutional"]
)
def test_noisy_training_learns_as_well(digits, device, model):
    X, y, X_test, y_test = digits
    model = clone(model).set_params(max_iter=8, random_state=0)
    expected = model.fit(X, y).score(X_test, y_test)
    assert (
        model.set_params(device=device).fit(X, y).score(X_test, y_test)
        > expected - 0.02
    )
    assert expected > 0.9


def test_steps_neither_wait_for_the_device_nor_feed_it(estimator, table, device):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Traffic(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            waits = "_local_scalar_dense", "nonzero", "unique", "lift_fresh"
            self.count += any(word in str(function) for word in waits)
            return function(*args, **kwargs or {})

    counts = []
    for batch_size in 45, 5:
        estimator.set_params(device=device, batch_size=batch_size, max_iter=1)
        if hasattr(estimator, "generative_weight"):
            estimator.set_params(generative_weight=0.1, pretrain_steps=0)
        with Traffic() as traffic:
            estimator.fit(*table)
        counts.append(traffic.count)
    assert counts[0] == counts[1] > 0


def test_the_model_goes_on_without_pytorch(
    estimator, table, output, device, monkeypatch
):
    X, y = table
    estimator.set_params(device=device).fit(X, y).partial_fit(X, y).partial_fit(X, y)
    stored, expected = pickle.dumps(estimator), output(estimator, X)
    assert b"torch" not in stored
    monkeypatch.setitem(sys.modules, "torch", None)
    loaded = pickle.loads(stored)
    with pytest.raises(ImportError, match="'torch' extra"):
        output(loaded, X)
    assert_allclose(output(loaded.set_params(device=None), X), expected, atol=1e-9)


@pytest.mark.parametrize("missing", ["cuda:99", "gpu", "vulkan"])
def test_a_missing_device_is_named_in_a_short_message(estimator, table, missing):
    message = rf"'{missing}' is not available: .{{1,300}}\. Choose .*device=None"
    with pytest.raises(ValueError, match=message):
        estimator.set_params(device=missing).fit(*table)


def test_a_torch_device_serves_as_its_name_does(estimator, table, output, device):
    expected = clone(estimator).set_params(device=device).fit(*table)
    estimator.set_params(device=torch.device(device)).fit(*table)
    assert_allclose(output(estimator, table[0]), output(expected, table[0]), atol=1e-5)
    assert clone(estimator).device == torch.device(device)
    assert b"torch" not in pickle.dumps(estimator)


@pytest.mark.parametrize(("name", "waits"), [("cuda:1", False), ("mps", True)])
def test_only_cuda_is_sent_temporaries_without_waiting(name, waits, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda *args, non_blocking: non_blocking)
    assert move(np.zeros(3), name) is not waits


@pytest.mark.parametrize("kind", [GatedSoftmaxClassifier, MeanCovarianceAutoencoder])
def test_a_table_with_text_and_gaps(kind, people, output, device):
    X, y = people
    model = without_noise(kind(4, max_iter=10, random_state=0))
    expected = clone(model).fit(X, y)
    model.set_params(device=device).fit(X, y)
    assert_allclose(output(model, X), output(expected, X), atol=1e-4)
    assert model.score(X, y) == pytest.approx(expected.score(X, y), abs=1e-4)
    assert model.set_params(corruption="mask").fit(X, y).score(X, y) > -0.1
