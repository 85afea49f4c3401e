"""A regressor's mean and standard deviation, as `_models/distribution.py` has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._models.distribution import MIN_MOBILITY, N_HALVINGS, REACH
from .._models.mixture import (
    GAINS,
    MAX_LOG_SCALE,
    NODE_WEIGHTS,
    NODES,
    OFFSETS,
    Mixture,
)
from .forward import network_scores, softplus
from .graph import Graph, Tensor

OUTPUT_NAMES = "variable", "std"
_SIDES = np.array([-1.0, 1.0])


def mean_and_std(
    graph: Graph, regressor: Any, inputs: Sequence[Tensor], with_std: bool
) -> list[str]:
    """Return one or both of them, each of shape (n, 1)."""
    targets, models = (
        regressor._numeric_targets,
        getattr(regressor, "estimators_", [regressor]),
    )
    head, weights = Mixture.of(targets), np.array([w for w, _ in regressor._members()])
    scores = [graph("Unsqueeze", network_scores(graph, m, inputs), [1]) for m in models]
    shares, locations, scales = _components(graph, head, graph.join(scores))

    def total(values: str) -> str:  # Over each model's components, giving (n, M, 1).
        return graph("ReduceSum", graph("Mul", shares, values), [2], keepdims=1)

    def pooled(values: str) -> str:  # Over the models too, giving (n, 1).
        return graph("MatMul", graph("Squeeze", total(values), [2]), weights[:, None])

    origin, unit = targets.mean_units
    mean = pooled(_predictions(graph, head, locations, scales))
    in_units = graph("Add", graph("Mul", mean, unit), origin)
    results = [_clip(graph, in_units, *targets.bounds)]
    if not with_std:
        return results
    centre = graph("Unsqueeze", pooled(_means(graph, head, locations, scales)), [2])
    mean, scales = (
        graph("Unsqueeze", mean, [2]),
        graph("Mul", scales, np.exp(targets.widening)),
    )
    inside = graph("Add", _inside(graph, head, locations, scales), 1e-12)
    mobility = graph("Max", graph("Div", inside, _larger(graph, inside)), MIN_MOBILITY)
    reach = graph("Abs", graph("Sub", locations, centre))
    reach = graph("Add", reach, graph("Mul", scales, REACH))
    step = graph("Mul", _larger(graph, graph("Div", reach, mobility)), mobility)
    for _ in range(N_HALVINGS):
        step = graph("Mul", step, 0.5)
        error = graph("Sub", mean, total(_predictions(graph, head, locations, scales)))
        locations = graph("Add", locations, graph("Mul", step, graph("Sign", error)))
    values = _at_nodes(graph, head, locations, scales)
    distances = graph("Sub", values, graph("Unsqueeze", mean, [3]))
    squares = graph("Mul", graph("Mul", distances, distances), NODE_WEIGHTS)
    variance = pooled(graph("ReduceSum", squares, [3], keepdims=0))
    return [*results, graph("Mul", graph("Sqrt", variance), unit)]


def _components(graph: Graph, head: Mixture, scores: str) -> tuple[str, str, str]:
    """Turn scores, (n, M, 6), into the shares, locations and scales, (n, M, 2)."""

    def exp(a: str, b: str) -> str:
        return graph("Exp", graph("Min", graph("Add", a, b), MAX_LOG_SCALE))

    differences = np.vstack([-GAINS, np.diag(GAINS)])
    parameters = graph("Add", graph("MatMul", scores, differences), OFFSETS)
    location, spread, odds, gap, ratio = (
        graph("Gather", parameters, [i], axis=2) for i in range(len(GAINS))
    )
    shares = _sigmoid(graph, graph("Mul", odds, _SIDES))
    moves = graph(
        "Mul", graph("Mul", graph("Sub", 1.0, shares), _SIDES), exp(spread, gap)
    )
    scales = graph("Add", exp(spread, graph("Mul", ratio, _SIDES)), head.min_scale)
    return shares, graph("Add", location, moves), scales


def _means(graph: Graph, head: Mixture, locations: str, scales: str) -> str:
    """Return each component's mean between the bounds."""
    means = locations
    for bound, side in (head.low, 1.0), (head.high, -1.0):
        if np.isfinite(bound):
            signed = graph("Mul", scales, side)
            z = graph("Div", graph("Sub", bound, locations), signed)
            means = graph("Add", means, graph("Mul", signed, softplus(graph, z)))
    return means


def _at_nodes(graph: Graph, head: Mixture, locations: str, scales: str) -> str:
    """Return each component's values at the nodes, with any root undone."""
    locations, scales = (graph("Unsqueeze", a, [3]) for a in (locations, scales))
    targets = graph("Add", locations, graph("Mul", scales, NODES))
    values = graph("Add", _clip(graph, targets, head.low, head.high), head.offset)
    size = graph("Abs", values)
    for _ in range(head.root - 1):
        values = graph("Mul", values, size)
    return graph("Mul", values, head.gain)


def _predictions(graph: Graph, head: Mixture, locations: str, scales: str) -> str:
    if head.root == 1:
        return _means(graph, head, locations, scales)
    terms = graph("Mul", _at_nodes(graph, head, locations, scales), NODE_WEIGHTS)
    return graph("ReduceSum", terms, [3], keepdims=0)


def _inside(graph: Graph, head: Mixture, locations: str, scales: str) -> str:
    """Return each component's probability between the bounds."""
    high, low = (
        _sigmoid(graph, graph("Div", graph("Sub", bound, locations), scales))
        for bound in np.clip([head.high, head.low], -1e30, 1e30)
    )
    return graph("Sub", high, low)


def _larger(graph: Graph, pairs: str) -> str:
    return graph("Max", *(graph("Gather", pairs, [k], axis=2) for k in (0, 1)))


def _sigmoid(graph: Graph, z: str) -> str:
    return graph("Exp", graph("Neg", softplus(graph, graph("Neg", z))))


def _clip(graph: Graph, values: str, low: Any, high: Any) -> str:
    return graph("Min", graph("Max", values, low), high)
