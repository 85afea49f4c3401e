"""Archives that are downloaded once, verified, and kept in scikit-learn's data home."""

import hashlib
import time
from dataclasses import dataclass
from http.client import HTTPException
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import urlopen

from sklearn.datasets import get_data_home

from skgated._utils.progress import Progress
from skgated._utils.warnings import warn

# Seconds to wait for data from the server. The total download time is not limited.
TIMEOUT = 30.0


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
    verbose: bool = False,
) -> Path:
    """Return the path of a verified copy of `archive`, downloading it if necessary."""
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
        warn(f"{path} is corrupt, and will be downloaded again.")

    # Only a verified file is moved from the temporary folder into place.
    path.parent.mkdir(exist_ok=True)
    remedy = f"Try again later, or get the file elsewhere and save it as {path}."
    with TemporaryDirectory(dir=path.parent) as temp_dir:
        download = Path(temp_dir, archive.filename)
        for retries_left in range(n_retries, -1, -1):
            try:
                with show_progress(f"Downloading {path.name}", verbose) as progress:
                    _download(archive.url, download, progress)
                break
            except (OSError, HTTPException) as error:
                failure = f"Could not download {archive.url}: {_describe_error(error)}."
                if not retries_left:
                    raise OSError(f"{failure} {remedy}") from error
            warn(f"{failure} Retrying in {delay:g} s.")
            time.sleep(delay)
        if not archive.matches(download):
            raise OSError(
                f"The file from {archive.url} is damaged or has changed: its "
                f"{archive.algorithm} checksum is not {archive.checksum}. {remedy}"
            )
        return download.replace(path)


def show_progress(name: str, verbose: bool) -> Progress:
    """Return a loader's progress display, which logs to standard error."""
    return Progress(name, enabled=bool(verbose), use_stderr=True)


def _download(url: str, path: Path, progress: Progress) -> None:
    """Save `url` to `path`. Unlike scikit-learn's fetch_file, this has a timeout."""
    try:
        response = urlopen(url, timeout=TIMEOUT)
    except HTTPError as error:
        error.close()
        raise
    with response, path.open("wb") as file:
        size = response.length
        total = f" of {size / 1e6:,.1f}" if size else ""
        while piece := response.read(2**16):
            file.write(piece)
            done = file.tell()
            progress.advance(done / size if size else 0, f"{done / 1e6:,.1f}{total} MB")
        # Reading in pieces does not raise if the connection closes early.
        if response.length:
            raise OSError(f"the reply is incomplete, {response.length:,} bytes short")


def _describe_error(error: Exception) -> str:
    """Describe the cause of a failed download."""
    if isinstance(getattr(error, "reason", error), TimeoutError):
        return f"timed out, as the server sent nothing for {TIMEOUT:g} s"
    return str(error)
