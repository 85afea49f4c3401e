"""The stored format of every estimator, and fits that either succeed or do nothing."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

from sklearn import config_context
from sklearn.base import BaseEstimator

from .sklearn_compat import validate_parameter_constraints

FORMAT_VERSION = 4
# Where scikit-learn keeps metadata requests, in objects that differ between its
# versions.
_REQUESTS = "_metadata_request"

_Class = TypeVar("_Class", bound=type)
_Method = TypeVar("_Method", bound=Callable[..., Any])


def public(module: str) -> Callable[[_Class], _Class]:
    """Make a class pickle under its public path, so its module can be renamed."""

    def rename(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return rename


def check_parameters(estimator: BaseEstimator) -> None:
    """Refuse parameters that break the estimator's declared constraints."""
    validate_parameter_constraints(
        estimator._parameter_constraints,
        estimator.get_params(deep=False),
        caller_name=type(estimator).__name__,
    )


def fit_method(method: _Method) -> _Method:
    """Validate the parameters first, and undo a fit that raises an error.

    scikit-learn's `validate_data` changes attributes before it raises, so checking
    early is not enough. The copy is shallow: a fit must replace fitted attributes,
    never write into them. Only `FitInterrupted` keeps what the fit has stored.
    """

    @wraps(method)
    def guarded(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        check_parameters(self)
        before = vars(self).copy()
        try:
            return method(self, *args, **kwargs)
        except FitInterrupted as interrupt:
            raise KeyboardInterrupt from interrupt
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return cast(_Method, guarded)


class FitInterrupted(KeyboardInterrupt):
    """Raised for Ctrl-C by a fit that has already stored a usable model."""


class StoredFormatMixin:
    """Makes an estimator's pickles carry the version of their format."""

    def __getstate__(self) -> dict[str, Any]:
        state = {
            **cast(dict, super().__getstate__()),
            "_format_version": FORMAT_VERSION,
        }
        if _REQUESTS in state:
            state[_REQUESTS] = _plain_requests(state[_REQUESTS])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the stored model takes its default.
        parameters = signature(type(self)).parameters.values()
        state = {
            p.name: p.default for p in parameters if p.default is not p.empty
        } | state
        version = state.pop("_format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, but the "
                f"installed skgated reads formats up to {FORMAT_VERSION}. Upgrade "
                "skgated to load it."
            )
        requests = _plain_requests(state.pop(_REQUESTS, {}))
        super().__setstate__(state)  # type: ignore[misc]
        with config_context(enable_metadata_routing=True):
            for method, aliases in requests.items():
                if set_request := getattr(self, f"set_{method}_request", None):
                    set_request(**aliases)
        self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Bring attributes that were stored in the format `version` up to date."""


def _plain_requests(requests: Any) -> dict[str, dict[str, Any]]:
    """Return metadata requests as dicts, by method. Formats 1 and 2 hold an object."""
    if isinstance(requests, dict):
        return requests
    return {k: v.requests for k, v in vars(requests).items() if hasattr(v, "requests")}
