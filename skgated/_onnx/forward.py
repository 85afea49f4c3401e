"""The forward pass of each fitted estimator, as ONNX nodes on flat float64 rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._estimators.cross_validated import GatedSoftmaxClassifierCV
from .._estimators.mean_covariance import unit_means
from .._models.class_features import ClassFeatures
from .._models.convolutional import ConvolutionalLayer
from .._models.gating import FactoredGating, Gating
from .._models.tensors import FullTensor
from .._utils.arrays import Weights
from .encoding import encode
from .graph import Graph, Tensor
from .reading import GraphRows, read_rows


def class_scores(graph: Graph, classifier: Any, inputs: Sequence[Tensor]) -> str:
    """Return the scores whose softmax is `predict_proba`, of shape (n, C)."""
    if not isinstance(classifier, GatedSoftmaxClassifierCV):
        return network_scores(graph, classifier, inputs)
    members = zip(classifier.estimators_, classifier.estimator_weights_, strict=True)
    terms = [graph("Mul", class_scores(graph, m, inputs), w) for m, w in members]
    return graph("Sum", *terms)


def network_scores(graph: Graph, model: Any, inputs: Sequence[Tensor]) -> str:
    """Return one gated softmax model's scores."""
    terms = _softplus_units(graph, model, read_rows(graph, model, inputs))
    for axis in 3, 1:
        terms = graph("ReduceSum", terms, [axis], keepdims=0)
    return graph("Add", terms, model._fitted_model().weights(np.float64)["class_bias"])


def class_features(graph: Graph, classifier: Any, rows: GraphRows) -> str:
    """Return `GatedSoftmaxClassifier.transform`."""
    features = ClassFeatures(*classifier.hidden_bias_.shape)
    units = _softplus_units(graph, classifier, rows)
    terms = graph("Flatten", graph("MatMul", features.contrasts.values, units), axis=1)
    grouping = np.eye(features.n_hidden, dtype=np.float32)[features.destinations.values]
    typical = features.at_typical_row(classifier._fitted_model().weights(np.float64))
    return graph("Sub", graph("MatMul", terms, grouping), typical)


def _softplus_units(graph: Graph, model: Any, rows: GraphRows) -> str:
    """Return the shape (n, positions, C, K). A plain model has one position."""
    fitted = model._fitted_model()
    layer, weights = fitted.model.layer, fitted.weights(np.float64)
    n_classes, n_hidden, n_values = layer.tensor.shape
    x, n_positions = encode(graph, fitted.state.encoder, rows), 1
    if isinstance(layer, ConvolutionalLayer):
        n_positions = len(layer.patches)
        patches = graph("Gather", x, layer.patches.ravel(), axis=1)
        x = graph("Reshape", patches, [-1, n_values])
    if isinstance(layer.tensor, FullTensor):
        z = graph("MatMul", x, weights["tensor"].reshape(-1, n_values).T)
    else:
        responses = graph("Unsqueeze", graph("MatMul", x, weights["filters"].T), [1])
        gated = graph("Mul", responses, weights["class_factors"])
        z = graph("MatMul", gated, weights["hidden_factors"].T)
    bias = layer.hidden_bias(weights).reshape(n_classes, n_positions, n_hidden)
    z = graph("Reshape", z, [-1, n_positions, n_classes, n_hidden])
    if isinstance(layer, ConvolutionalLayer):
        z = graph("Mul", z, layer.gains(weights).reshape(bias.shape).swapaxes(0, 1))
    return softplus(graph, graph("Add", z, bias.swapaxes(0, 1)))


def decisions(graph: Graph, classifier: Any, scores: str) -> str:
    """Return `decision_function`; log odds d become [-d, d], as skl2onnx has them."""
    if len(classifier.classes_) == 2:
        return graph("Sub", scores, graph("Gather", scores, [1, 0], axis=1))
    return graph("LogSoftmax", scores, axis=1)


def mapping_units(graph: Graph, autoencoder: Any, rows: GraphRows) -> str:
    """Return `RelationalAutoencoder.transform`."""
    fitted = autoencoder._fitted_model()
    pairs = encode(graph, fitted.state.encoder, rows)
    x, y = (graph.columns(pairs, side) for side in fitted.state.structure.column_groups)
    return _gating_units(graph, fitted.model.gating, fitted.weights(np.float64), x, y)


def mean_covariance_units(graph: Graph, autoencoder: Any, rows: GraphRows) -> str:
    """Return `MeanCovarianceAutoencoder.transform`."""
    fitted = autoencoder._fitted_model()
    model, weights = fitted.model, fitted.weights(np.float64)
    x, parts = encode(graph, fitted.state.encoder, rows), []
    if model.gating.n_hidden:
        parts.append(_gating_units(graph, model.gating, weights, x, x))
    if model.n_mean:
        parts.append(_layer(graph, x, weights["mean_filters"], weights["mean_bias"]))
    units = graph.join(parts)
    return units if model.head is None else graph("Sub", units, unit_means(fitted))


def normalized_rows(graph: Graph, normalizer: Any, rows: GraphRows) -> str:
    """Return `ContrastNormalizer.transform`."""

    def mean(values: str) -> str:
        total = graph("ReduceSum", values, [1], keepdims=1)
        return graph("Div", total, float(normalizer.n_features_in_))

    x = rows.numbers
    if normalizer.with_mean:
        # Subtract the first value first, so that a constant row becomes exactly zero.
        x = graph("Sub", x, graph.columns(x, slice(0, 1)))
        x = graph("Sub", x, mean(x))
    variance = mean(graph("Mul", x, x))
    variance = graph("Add", variance, normalizer.variance_offset_)
    variance = graph("Max", variance, np.finfo(np.float64).tiny)
    return graph("Div", x, graph("Sqrt", variance))


def whitened_rows(graph: Graph, whitener: Any, rows: GraphRows) -> str:
    """Return `Whitener.transform`."""
    white = centred = graph("Sub", rows.numbers, whitener.mean_)
    for factor in whitener._factors:
        white = graph("MatMul", white, factor)
    return graph("Add", white, graph("Mul", centred, whitener._diagonal))


def _gating_units(
    graph: Graph, gating: Gating, weights: Weights, x: str, y: str
) -> str:
    if isinstance(gating, FactoredGating):
        names = gating.filter_names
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


def softplus(graph: Graph, z: str) -> str:
    """Spell it out, since onnxruntime's own Softplus takes no float64."""
    tail = graph("Exp", graph("Neg", graph("Abs", z)))
    return graph("Add", graph("Max", z, 0.0), graph("Log", graph("Add", tail, 1.0)))
