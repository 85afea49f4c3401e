"""CIFAR-10, from its official binary archive."""

import tarfile
from numbers import Integral, Real
from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skgated._utils.progress import Progress
from skgated._utils.sklearn_compat import Interval, StrOptions, validate_params
from skgated.datasets._download import Archive, fetch_archive, show_progress

ARCHIVE = Archive(
    url="https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    algorithm="sha256",
    checksum="c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
)

_TRAIN = [f"cifar-10-batches-bin/data_batch_{number}.bin" for number in range(1, 6)]
_TEST = ["cifar-10-batches-bin/test_batch.bin"]
_MEMBERS = {"train": _TRAIN, "test": _TEST, "all": _TRAIN + _TEST}

_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, 32, 32))])

_TARGET_NAMES = "airplane automobile bird cat deer dog frog horse ship truck"

_DESCR = """\
CIFAR-10
--------

60,000 colour photographs of 32 by 32 pixels in 10 classes of equal size: 50,000 for
training and 10,000 for testing. They are a labelled subset of the 80 Million Tiny
Images, collected by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton.

If you use them, cite: Alex Krizhevsky, "Learning Multiple Layers of Features from Tiny
Images", technical report, University of Toronto, 2009.
"""


@validate_params(
    {
        "subset": [StrOptions(set(_MEMBERS))],
        "data_home": [str, PathLike, None],
        "download_if_missing": ["boolean"],
        "return_X_y": ["boolean"],
        "n_retries": [Interval(Integral, 0, None, closed="left")],
        "delay": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
    },
    prefer_skip_nested_validation=True,
)
def fetch_cifar10(
    *,
    subset: str = "train",
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
    verbose: bool = True,
) -> Bunch | tuple[np.ndarray, np.ndarray]:
    """Load the CIFAR-10 images, downloading them (170 MB) if necessary.

    The data set was collected by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton.

    Parameters
    ----------
    subset : {"train", "test", "all"}, default="train"
        The 50,000 training images, the 10,000 test images, or both in that order.

    data_home : str or path-like, default=None
        The cache folder. The archive is stored in its subfolder ``skgated``. The
        default is the folder given by :func:`~sklearn.datasets.get_data_home`.

    download_if_missing : bool, default=True
        If False, a missing or corrupt archive raises an OSError.

    return_X_y : bool, default=False
        If True, return ``(data, target)`` instead of a Bunch.

    n_retries : int, default=3
        Number of retries after a network error or 30 seconds without a response.

    delay : float, default=1.0
        Number of seconds between retries.

    verbose : bool, default=True
        Whether to show progress if downloading or reading is slow: as a bar in a
        terminal or notebook, and otherwise as occasional lines on standard error.

    Returns
    -------
    dataset : :class:`~sklearn.utils.Bunch`
        With these attributes:

        data : ndarray of shape (n_samples, 3072), dtype uint8
            The flattened images, channels last.
        images : ndarray of shape (n_samples, 32, 32, 3), dtype uint8
            A view of `data` as RGB images.
        target : ndarray of shape (n_samples,)
            Class labels from 0 to 9.
        target_names : list of str
            The name of each class.
        DESCR : str
            A description of the data set.

    (data, target) : tuple
        Returned instead if `return_X_y` is True.

    Examples
    --------
    >>> from skgated.datasets import fetch_cifar10
    >>> fetch_cifar10(subset="test").images.shape  # doctest: +SKIP
    (10000, 32, 32, 3)
    """
    path = fetch_archive(
        ARCHIVE,
        data_home=data_home,
        download_if_missing=download_if_missing,
        n_retries=n_retries,
        delay=delay,
        verbose=verbose,
    )
    with show_progress(f"Reading {path.name}", verbose) as progress:
        records = _read_records(path, _MEMBERS[subset], progress)
    images = np.ascontiguousarray(records["planes"].transpose(0, 2, 3, 1))
    data = images.reshape(len(images), -1)
    target = records["label"].astype(int)
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        images=images,
        target=target,
        target_names=_TARGET_NAMES.split(),
        DESCR=_DESCR,
    )


def _read_records(path: Path, names: list[str], progress: Progress) -> np.ndarray:
    """Return the records of the named members, in the order of `names`."""
    batches = {}
    # Read members in archive order: seeking back would decompress from the start.
    with path.open("rb") as compressed, tarfile.open(fileobj=compressed) as tar:
        for member in tar:
            if member.name in names and (file := tar.extractfile(member)):
                batches[member.name] = np.frombuffer(file.read(), _RECORD)
            progress.advance(compressed.tell() / path.stat().st_size)
    return np.concatenate([batches[name] for name in names])
