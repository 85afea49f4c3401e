"""PyTorch devices. None stands for NumPy on the host, which needs no PyTorch."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from .arrays import Array, Weights, aligned_copy, namespace, to_numpy
from .optional import import_extra


@runtime_checkable
class TorchDevice(Protocol):
    """A `torch.device`, recognised without importing PyTorch."""

    @property
    def type(self) -> str:
        """The kind of device, such as "cuda"."""

    @property
    def index(self) -> int | None:
        """Its number among those of its kind."""


def device_name(device: str | TorchDevice | None) -> str | None:
    """Return a device as a string, the only form that other code sees."""
    return None if device is None else str(device)


def _torch() -> Any:
    purpose = "A device other than None"
    return import_extra("torch", extra="torch", purpose=purpose)


def check_device(device: str | None) -> None:
    """Refuse a device that PyTorch does not know, or that this machine lacks."""
    if device is None:
        return
    torch = _torch()
    try:
        probe = torch.zeros(1, device=device)
        probe.item()
    except Exception as error:  # Each of PyTorch's backends raises its own kind.
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise ValueError(
            f"device={device!r} is not available: {reason}. "
            "Choose another, or set device=None to compute with NumPy."
        ) from error
    namespace(probe)


def move(array: Array, device: str | None) -> Array:
    """Return a NumPy array as it is, or a copy on `device`."""
    if device is None:
        return array
    narrow = device.startswith("mps") and array.dtype == np.float64
    copy = np.array(array, dtype=np.float32 if narrow else None, order="C")
    # CUDA has read ordinary host memory by the time the call returns. Other backends,
    # such as MPS, may read it later, when the temporary copy has been freed.
    return _torch().from_numpy(copy).to(device, non_blocking=device.startswith("cuda"))


def move_weights(weights: Weights, dtype: Any, device: str | None = None) -> Weights:
    """Return fresh copies of weights from anywhere, in `dtype` and on `device`."""
    return {
        name: move(aligned_copy(to_numpy(value), dtype), device)
        for name, value in weights.items()
    }


def data_budget(device: str) -> int:
    """Return the bytes of rows that may stay on a device for the whole fit."""
    if device.startswith("cuda"):
        return _torch().cuda.mem_get_info(device)[0] // 2
    return 2**30
