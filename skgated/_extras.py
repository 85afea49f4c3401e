"""Optional dependencies, imported on use."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it and what needs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported. "
            f"Install skgated's '{extra}' extra: in a copy of its source, run "
            f'pip install ".[{extra}]".'
        ) from error
