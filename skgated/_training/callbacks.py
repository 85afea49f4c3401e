"""Reporting a fit and its epochs to scikit-learn's callbacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from .._utils.sklearn_compat import CallbackSupportMixin


def has_callbacks(estimator: Any) -> bool:
    """Tell whether an estimator has callbacks.

    scikit-learn has no public way to list them, so this removes them from a copy.
    """
    probe = CallbackSupportMixin()
    vars(probe).update(vars(estimator))
    remaining = vars(probe.set_callbacks())
    return any(remaining.get(name) is not v for name, v in vars(estimator).items())


class Callbacks:
    """Calls the hooks of an estimator's callbacks during one call of `method`.

    `arguments` are those of that call, by name. `get_attributes` returns the current
    fitted attributes, and is called only if a hook asks for the fitted estimator.
    """

    def __init__(
        self,
        estimator: Any,
        method: str,
        arguments: dict[str, Any],
        n_epochs: int,
        get_attributes: Callable[[], dict[str, Any]],
    ) -> None:
        metadata = {name: v for name, v in arguments.items() if v is not None}
        data = {"X": metadata.pop("X", None), "y": metadata.pop("y", None)}
        if data["y"] is None and data["X"] is not None:  # Scorers need some y.
            data["y"] = np.zeros(np.shape(data["X"])[0], np.int8)
        at_begin, at_end = _route(estimator, method, metadata)
        self._begin = {"estimator": estimator, **data, "metadata": at_begin}
        self._end = {"estimator": estimator, **data, "metadata": at_end}

        self._fit = estimator._init_callback_context(max_subtasks=n_epochs)
        self._fit.call_on_fit_task_begin(**self._begin)
        self._epoch: Any = None
        for hook_arguments in self._begin, self._end:
            hook_arguments["reconstruction_attributes"] = get_attributes

    def begin_epoch(self) -> None:
        """Open an epoch's task, unless one is open."""
        if self._epoch is None:
            self._epoch = self._fit.subcontext(task_name="epoch")
            self._epoch.call_on_fit_task_begin(**self._begin)

    def end_epoch(self) -> bool:
        """Close the open epoch's task, and tell whether a callback asks to stop."""
        epoch, self._epoch = self._epoch, None
        return epoch is not None and epoch.call_on_fit_task_end(**self._end)

    def end_fit(self) -> None:
        """Close all tasks: a line search that found no descent leaves one open."""
        self.end_epoch()
        self._fit.call_on_fit_task_end(**self._end)


def _route(estimator: Any, method: str, metadata: dict[str, Any]) -> tuple[Any, Any]:
    """Return the metadata for the hooks at the beginning and at the end of a task."""
    # Since scikit-learn 1.10, an estimator routes metadata to its callbacks.
    if get_config()["enable_metadata_routing"] and isinstance(
        estimator.get_metadata_routing(), MetadataRouter
    ):
        routed = process_routing(estimator, method, **metadata)["callback"]
        return routed["on_fit_task_begin"], routed["on_fit_task_end"]
    weight = metadata.get("sample_weight")
    shared = None if weight is None else {"sample_weight": weight}
    return shared, shared
