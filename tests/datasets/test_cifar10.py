import hashlib
import io
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgated.datasets import _cifar10, fetch_cifar10

IMAGES = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(12) % 10


def make_archive():
    """Two images a batch, out of order and beside a file that is not a batch."""
    records = [
        bytes([label]) + b"".join(image[..., plane].tobytes() for plane in range(3))
        for label, image in zip(LABELS, IMAGES, strict=True)
    ]
    names = [f"data_batch_{number}.bin" for number in range(1, 6)] + ["test_batch.bin"]
    members = {
        names[i]: records[2 * i] + records[2 * i + 1] for i in [3, 5, 0, 4, 2, 1]
    }
    members["readme.html"] = b"<html>"
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def local_archive(server, monkeypatch, tmp_path):
    content = make_archive()
    server.replies = [{"body": content}]
    archive = replace(
        _cifar10.ARCHIVE,
        url=f"{server.url}/{_cifar10.ARCHIVE.filename}",
        checksum=hashlib.sha256(content).hexdigest(),
    )
    monkeypatch.setattr(_cifar10, "ARCHIVE", archive)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))


@pytest.mark.parametrize(
    ("subset", "rows"),
    [("train", slice(10)), ("test", slice(10, 12)), ("all", slice(12))],
)
def test_subsets(subset, rows):
    cifar = fetch_cifar10(subset=subset)
    assert_array_equal(cifar.images, IMAGES[rows], strict=True)
    assert_array_equal(cifar.data, IMAGES.reshape(12, -1)[rows], strict=True)
    assert_array_equal(cifar.target, LABELS[rows], strict=True)
    assert np.shares_memory(cifar.data, cifar.images)
    assert cifar.data.flags.writeable
    assert cifar.target_names[::9] == ["airplane", "truck"]
    assert all(name in cifar.DESCR for name in ["Krizhevsky", "Nair", "Hinton"])


def test_return_X_y_from_the_cache():
    cifar = fetch_cifar10()
    X, y = fetch_cifar10(return_X_y=True, download_if_missing=False)
    assert_array_equal(X, cifar.data)
    assert_array_equal(y, cifar.target)


@pytest.mark.parametrize("folder", [None, "elsewhere"])
def test_stores_only_the_archive(tmp_path, folder):
    data_home = tmp_path / folder if folder else None
    fetch_cifar10(data_home=data_home)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files == [(data_home or tmp_path) / "skgated" / "cifar-10-binary.tar.gz"]


def test_download_not_allowed():
    with pytest.raises(OSError, match="download_if_missing is False"):
        fetch_cifar10(download_if_missing=False)


def test_unknown_subset():
    with pytest.raises(ValueError, match="'subset' parameter"):
        fetch_cifar10(subset="validation")


def test_progress(slow, capsys):
    fetch_cifar10()
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].startswith("Downloading cifar-10-binary.tar.gz")
    assert lines[-1].startswith("Reading cifar-10-binary.tar.gz: 100%")
    fetch_cifar10(verbose=False)
    assert capsys.readouterr() == ("", "")
