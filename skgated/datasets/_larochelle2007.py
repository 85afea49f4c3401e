"""The eight problems of Larochelle et al. (2007), from their original archives."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from sklearn.utils import Bunch

from skgated._utils.progress import Progress
from skgated._utils.sklearn_compat import Interval, StrOptions, validate_params
from skgated.datasets._amat import Chunk, concatenate_chunks, read_chunks
from skgated.datasets._download import Archive, fetch_archive, show_progress

BASE_URL = "http://www.iro.umontreal.ca/~lisa/icml2007data"


@dataclass(frozen=True)
class Problem:
    """The files and the description of one benchmark problem."""

    filename: str
    sha1: str
    train: str
    test: str
    summary: str
    target_names: tuple[str, ...] = tuple("0123456789")
    transposed: bool = False


PROBLEMS = {
    "rectangles": Problem(
        filename="rectangles.zip",
        sha1="b8d456b1f83bea5efebe76a47a9535adc4b72586",
        train="rectangles_train.amat",
        test="rectangles_test.amat",
        summary="Outlines of wide and tall rectangles.",
        target_names=("wide", "tall"),
    ),
    "rectangles-images": Problem(
        filename="rectangles_images.zip",
        sha1="2700ba92129ae195e93070d8b27f830323573a57",
        train="rectangles_im_train.amat",
        test="rectangles_im_test.amat",
        summary="Wide and tall rectangles of one photograph, laid over another.",
        target_names=("wide", "tall"),
    ),
    "convex": Problem(
        filename="convex.zip",
        sha1="61eab3c60e0e1caeaa0b82abf827f1809cfd2ef9",
        train="convex_train.amat",
        test="50k/convex_test.amat",
        summary="White regions that are convex or not.",
        target_names=("non-convex", "convex"),
    ),
    "mnist-basic": Problem(
        filename="mnist.zip",
        sha1="14ac2e9135705499b80bf7efac981377940150c8",
        train="mnist_train.amat",
        test="mnist_test.amat",
        summary="MNIST digits.",
    ),
    "mnist-rot": Problem(
        filename="mnist_rotation_new.zip",
        sha1="e67f72fa42029f62fd8eb92b0638c1b9761c9a63",
        train="mnist_all_rotation_normalized_float_train_valid.amat",
        test="mnist_all_rotation_normalized_float_test.amat",
        summary="MNIST digits, rotated by any angle.",
    ),
    "back-rand": Problem(
        filename="mnist_background_random.zip",
        sha1="75e11ec966459c1162979e78ab4e21f9ab7fb5cd",
        train="mnist_background_random_train.amat",
        test="mnist_background_random_test.amat",
        summary="MNIST digits on uniform noise.",
        transposed=True,
    ),
    "back-image": Problem(
        filename="mnist_background_images.zip",
        sha1="fb6fce9ed6372e0068ff7cb3e7b9e78dbda7ceae",
        train="mnist_background_images_train.amat",
        test="mnist_background_images_test.amat",
        summary="MNIST digits on patches of photographs.",
        transposed=True,
    ),
    "rot-back-image": Problem(
        filename="mnist_rotation_back_image_new.zip",
        sha1="902bb7e96136dd76e9f2924d7fdb9eb832f7bc33",
        train="mnist_all_background_images_rotation_normalized_train_valid.amat",
        test="mnist_all_background_images_rotation_normalized_test.amat",
        summary="MNIST digits, rotated by any angle, on patches of photographs.",
    ),
}

_DESCR = """\
{name}
{underline}

{summary}
The images are grey, 28 by 28 pixels, with values from 0 to 1.

If you use them, cite: Hugo Larochelle, Dumitru Erhan, Aaron Courville, James Bergstra
and Yoshua Bengio, "An Empirical Evaluation of Deep Architectures on Problems with Many
Factors of Variation", ICML 2007. MNIST is by Yann LeCun, Corinna Cortes and Christopher
Burges.
"""


@validate_params(
    {
        "name": [StrOptions(set(PROBLEMS))],
        "subset": [StrOptions({"train", "test", "all"})],
        "data_home": [str, PathLike, None],
        "download_if_missing": ["boolean"],
        "return_X_y": ["boolean"],
        "n_retries": [Interval(Integral, 0, None, closed="left")],
        "delay": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
    },
    prefer_skip_nested_validation=True,
)
def fetch_larochelle2007(
    name: str,
    *,
    subset: str = "train",
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
    n_retries: int = 3,
    delay: float = 1.0,
    verbose: bool = True,
) -> Bunch | tuple[np.ndarray, np.ndarray]:
    """Load a benchmark of Larochelle et al. (2007), downloading it if necessary.

    The problems were made by Hugo Larochelle, Dumitru Erhan, Aaron Courville, James
    Bergstra and Yoshua Bengio. A test file is about 600 MB of text, which is parsed on
    every call, so save the arrays if you load them often.

    Parameters
    ----------
    name : {"rectangles", "rectangles-images", "convex", "mnist-basic", "mnist-rot", \
            "back-rand", "back-image", "rot-back-image"}
        The benchmark problem to load.

    subset : {"train", "test", "all"}, default="train"
        The training images, the 50,000 test images, or both in that order. There are
        12,000 training images (8,000 in "convex"), and the benchmark validates on the
        last 2,000. In "rectangles" it is the last 200 of 1,200.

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

        data : ndarray of shape (n_samples, 784), dtype float32
            The flattened images, with values from 0 to 1. Those that are stored
            transposed ("back-rand" and "back-image") are transposed back.
        images : ndarray of shape (n_samples, 28, 28), dtype float32
            A view of `data` as images.
        target : ndarray of shape (n_samples,)
            Class labels from 0.
        target_names : list of str
            The name of each class.
        DESCR : str
            A description of the data set.

    (data, target) : tuple
        Returned instead if `return_X_y` is True.

    Notes
    -----
    Only the archive of "rectangles" has been checked against this loader. The others'
    checksums, file names and orientations follow other libraries' loaders, and the
    class names of "rectangles-images" follow those of "rectangles".

    Examples
    --------
    >>> from skgated.datasets import fetch_larochelle2007
    >>> fetch_larochelle2007("rectangles").images.shape  # doctest: +SKIP
    (1200, 28, 28)
    """
    problem = PROBLEMS[name]
    path = fetch_archive(
        Archive(f"{BASE_URL}/{problem.filename}", "sha1", problem.sha1),
        data_home=data_home,
        download_if_missing=download_if_missing,
        n_retries=n_retries,
        delay=delay,
        verbose=verbose,
    )
    with show_progress(f"Reading {path.name}", verbose) as progress:
        data, target = concatenate_chunks(_read_subset(path, problem, subset, progress))
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        images=data.reshape(-1, 28, 28),
        target=target,
        target_names=list(problem.target_names),
        DESCR=_DESCR.format(
            name=name, underline="-" * len(name), summary=problem.summary
        ),
    )


def _read_subset(
    path: Path, problem: Problem, subset: str, progress: Progress
) -> Iterator[Chunk]:
    """Yield a subset from the archive in chunks, undoing any transposition."""
    train, test = [problem.train], [problem.test]
    members = {"train": train, "test": test, "all": train + test}[subset]
    with ZipFile(path) as archive:
        sizes = [archive.getinfo(member).file_size for member in members]
        for i, member in enumerate(members):
            with archive.open(member) as file:
                for X, y in read_chunks(file, member):
                    if problem.transposed:
                        X = X.reshape(-1, 28, 28).mT.reshape(X.shape)
                    progress.advance((sum(sizes[:i]) + file.tell()) / sum(sizes))
                    yield X, y
