"""Optional dependencies, imported on use."""

import sys
from importlib import import_module
from types import ModuleType

from .parallel import run_to_completion


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or raise an ImportError that gives the cause and the remedy."""
    try:
        if module in sys.modules:
            return import_module(module)
        return run_to_completion(import_module, module)
    except Exception as error:  # A package that does not match its dependencies, too.
        package = module.partition(".")[0]
        if isinstance(error, ModuleNotFoundError) and error.name in (package, module):
            raise ImportError(
                f"{purpose} needs {package}, which is not installed. Install skgated's "
                f"'{extra}' extra: in a copy of its source, run "
                f'pip install ".[{extra}]".'
            ) from error
        raise ImportError(
            f"{purpose} needs {package}, which is installed but fails to import: "
            f"{type(error).__name__}: {error}. Upgrade {package}, or install the "
            "versions of its dependencies that it supports."
        ) from error
