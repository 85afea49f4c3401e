"""The forward pass of each fitted estimator, as ONNX nodes on flat float64 rows."""

from typing import Any

import numpy as np

from .._models.convolutional import Convolutional
from .graph import Graph


def class_scores(graph: Graph, classifier: Any, rows: str) -> str:
    """Return the scores whose softmax is `predict_proba`, of shape (n, C).

    The plain model is treated as a convolutional one with a single position.
    """
    model, weights = classifier._model(), classifier._weights(np.float64)
    n_classes, n_hidden, n_values = model.tensor_shape
    x, n_positions = _in_units(graph, classifier, rows), 1
    if isinstance(model, Convolutional):
        n_positions = len(model.patches)
        patches = graph("Gather", x, model.patches.ravel(), axis=1)
        x = graph("Reshape", patches, [-1, n_values])
    if "tensor" in weights:
        z = graph("MatMul", x, weights["tensor"].reshape(-1, n_values).T)
    else:
        responses = graph("Unsqueeze", graph("MatMul", x, weights["filters"].T), [1])
        gated = graph("Mul", responses, weights["class_factors"])
        z = graph("MatMul", gated, weights["hidden_factors"].T)
    bias = model.hidden_bias(weights).reshape(n_classes, n_positions, n_hidden)
    z = graph("Reshape", z, [-1, n_positions, n_classes, n_hidden])
    if isinstance(model, Convolutional):
        z = graph("Mul", z, model.gains(weights).reshape(bias.shape).swapaxes(0, 1))
    terms = _softplus(graph, graph("Add", z, bias.swapaxes(0, 1)))
    for axis in 3, 1:
        terms = graph("ReduceSum", terms, [axis], keepdims=0)
    return graph("Add", terms, weights["class_bias"])


def decisions(graph: Graph, classifier: Any, scores: str) -> str:
    """Return `decision_function`; log odds d become [-d, d], as skl2onnx has them."""
    if len(classifier.classes_) == 2:
        return graph("Sub", scores, graph("Gather", scores, [1, 0], axis=1))
    return graph("LogSoftmax", scores, axis=1)


def mapping_units(graph: Graph, autoencoder: Any, rows: str) -> str:
    """Return `RelationalAutoencoder.transform`."""
    rows, width = _in_units(graph, autoencoder, rows), autoencoder.n_features_x_
    x = graph.columns(rows, slice(0, width))
    y = graph.columns(rows, slice(width, autoencoder.n_features_in_))
    return _gating_units(graph, autoencoder, x, y)


def mean_covariance_units(graph: Graph, autoencoder: Any, rows: str) -> str:
    """Return `MeanCovarianceAutoencoder.transform`."""
    x, parts = _in_units(graph, autoencoder, rows), []
    if len(autoencoder.hidden_bias_):
        parts.append(_gating_units(graph, autoencoder, x, x))
    if len(bias := autoencoder.mean_bias_):
        parts.append(_layer(graph, x, autoencoder.mean_filters_, bias))
    return graph.join(parts)


def normalized_rows(graph: Graph, normalizer: Any, rows: str) -> str:
    """Return `ContrastNormalizer.transform`."""

    def mean(values: str) -> str:
        total = graph("ReduceSum", values, [1], keepdims=1)
        return graph("Div", total, float(normalizer.n_features_in_))

    # Less one of its own values, a flat row is exactly zero, and it stays so.
    rows = graph("Sub", rows, graph.columns(rows, slice(0, 1)))
    centred = graph("Sub", rows, mean(rows))
    variance = mean(graph("Mul", centred, centred))
    variance = graph("Add", variance, normalizer.variance_offset_)
    variance = graph("Max", variance, np.finfo(np.float64).tiny)
    return graph("Div", centred, graph("Sqrt", variance))


def _in_units(graph: Graph, estimator: Any, rows: str) -> str:
    centred = graph("Sub", rows, estimator.input_offset_)
    return graph("Mul", centred, estimator.input_scale_)


def _gating_units(graph: Graph, autoencoder: Any, x: str, y: str) -> str:
    gating, weights = autoencoder._model().gating, autoencoder._weights(np.float64)
    if names := getattr(gating, "filter_names", None):
        x_responses = y_responses = graph("MatMul", x, weights[names[0]].T)
        if y != x:
            y_responses = graph("MatMul", y, weights[names[1]].T)
        products = graph("Mul", x_responses, y_responses)
    else:
        outer = graph("Mul", graph("Unsqueeze", x, [2]), graph("Unsqueeze", y, [1]))
        products = graph("Flatten", outer, axis=1)
    mappings = abs(weights["mappings"]) if gating.positive else weights["mappings"]
    return _layer(graph, products, mappings, weights["hidden_bias"])


def _layer(graph: Graph, x: str, matrix: np.ndarray, bias: np.ndarray) -> str:
    return graph("Sigmoid", graph("Add", graph("MatMul", x, matrix.T), bias))


def _softplus(graph: Graph, z: str) -> str:
    """Spell it out, since onnxruntime's own Softplus takes no float64."""
    tail = graph("Exp", graph("Neg", graph("Abs", z)))
    return graph("Add", graph("Max", z, 0.0), graph("Log", graph("Add", tail, 1.0)))
