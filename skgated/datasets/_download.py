"""Archives that are downloaded once, verified, and kept in scikit-learn's data home."""

import hashlib
import warnings
from dataclasses import dataclass
from http.client import HTTPException
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.datasets import fetch_file, get_data_home


@dataclass(frozen=True)
class Archive:
    """A remote file, and its checksum under one of hashlib's algorithms."""

    url: str
    algorithm: str
    checksum: str

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, self.algorithm)
        return digest.hexdigest() == self.checksum


def fetch_archive(
    archive: Archive,
    *,
    data_home: str | PathLike[str] | None,
    download_if_missing: bool,
    n_retries: int,
    delay: float,
) -> Path:
    """Return the path of a verified copy of `archive`, downloading it if need be."""
    path = Path(get_data_home(data_home), "skgated", archive.filename)
    if path.exists() and archive.matches(path):
        return path
    if not download_if_missing:
        problem = "is corrupt" if path.exists() else "was not found"
        raise OSError(
            f"{path} {problem}, and download_if_missing is False. Set it to True, or "
            f"save {archive.url} there yourself."
        )
    if path.exists():
        warnings.warn(f"{path} is corrupt, and will be downloaded again.", stacklevel=4)

    # fetch_file verifies SHA-256 alone, so it works in a scratch folder, from which
    # only a verified file moves into place.
    path.parent.mkdir(exist_ok=True)
    remedy = f"Try again later, or get the file elsewhere and save it as {path}."
    with TemporaryDirectory(dir=path.parent) as scratch:
        try:
            download = fetch_file(
                archive.url, scratch, n_retries=n_retries, delay=delay
            )
        except (OSError, HTTPException) as error:
            raise OSError(
                f"Could not download {archive.url}: {error}. {remedy}"
            ) from error
        if not archive.matches(download):
            raise OSError(
                f"The file from {archive.url} is damaged or has changed: its "
                f"{archive.algorithm} checksum is not {archive.checksum}. {remedy}"
            )
        return download.replace(path)
