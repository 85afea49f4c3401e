import hashlib
from urllib.error import URLError

import pytest

from skgated.datasets._download import Archive, fetch_archive

CONTENT = bytes(range(256)) * 40
GOOD = {"body": CONTENT}
TRUNCATED = {"body": CONTENT[:100], "length": len(CONTENT)}


@pytest.fixture
def fetch(server, tmp_path):
    def fetch(algorithm="sha256", download_if_missing=True, n_retries=0):
        checksum = hashlib.new(algorithm, CONTENT).hexdigest()
        return fetch_archive(
            Archive(f"{server.url}/files/data.zip", algorithm, checksum),
            data_home=tmp_path,
            download_if_missing=download_if_missing,
            n_retries=n_retries,
            delay=0,
        )

    return fetch


def stored(folder):
    return list((folder / "skgated").glob("*"))


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_downloads_once(fetch, server, tmp_path, algorithm):
    server.replies = [GOOD, GOOD]
    path = fetch(algorithm)
    assert path.read_bytes() == CONTENT
    assert stored(tmp_path) == [tmp_path / "skgated" / "data.zip"] == [path]
    assert fetch(algorithm) == fetch(algorithm, download_if_missing=False) == path
    assert len(server.replies) == 1


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (TRUNCATED, "Could not download .*incomplete"),
        ({"body": CONTENT[::-1]}, "damaged .*sha256 checksum"),
        ({"status": 404}, "Could not download .*404"),
    ],
    ids=["truncated", "corrupt", "missing"],
)
def test_bad_reply_leaves_nothing(fetch, server, tmp_path, reply, message):
    server.replies = [reply]
    with pytest.raises(OSError, match=f"{message}.*save it as"):
        fetch()
    assert stored(tmp_path) == []


def test_retries(fetch, server):
    server.replies = [TRUNCATED, GOOD]
    with pytest.warns(UserWarning, match="Retry"):
        assert fetch(n_retries=1).read_bytes() == CONTENT


def test_retries_run_out(fetch, server):
    server.replies = [{"status": 503}] * 3 + [GOOD]
    with (
        pytest.warns(UserWarning, match="503.*Retry") as warned,
        pytest.raises(OSError, match="503"),
    ):
        fetch(n_retries=2)
    assert (len(warned), server.replies) == (2, [GOOD])


@pytest.mark.parametrize("stall", ["before", "after"])
def test_silent_server(fetch, server, tmp_path, monkeypatch, stall):
    monkeypatch.setattr("skgated.datasets._download.TIMEOUT", 0.1)
    server.replies = [{**TRUNCATED, "stall": stall}]
    with pytest.raises(OSError, match=r"timed out.* nothing for 0\.1 s.*save it as"):
        fetch()
    assert stored(tmp_path) == []


@pytest.mark.parametrize(
    ("error", "raised"),
    [(URLError("Network is unreachable"), OSError), (KeyboardInterrupt,) * 2],
    ids=["offline", "interrupted"],
)
def test_broken_off_download_leaves_nothing(
    fetch, tmp_path, monkeypatch, error, raised
):
    def break_off(url, path, progress):
        path.write_bytes(CONTENT[:100])
        raise error

    monkeypatch.setattr("skgated.datasets._download._download", break_off)
    with pytest.raises(raised):
        fetch()
    assert stored(tmp_path) == []


def test_download_not_allowed(fetch, server):
    server.replies = [GOOD]
    with pytest.raises(OSError, match="not found, and download_if_missing is False"):
        fetch(download_if_missing=False)
    assert server.replies


def test_corrupt_cache(fetch, server):
    server.replies = [GOOD, GOOD]
    fetch().write_bytes(CONTENT[:100])
    with pytest.raises(OSError, match="corrupt, and download_if_missing is False"):
        fetch(download_if_missing=False)
    with pytest.warns(UserWarning, match="corrupt, and will be downloaded again"):
        assert fetch().read_bytes() == CONTENT


@pytest.mark.parametrize(("length", "news"), [(200_000, "0.1 of 0.2"), ("", "0.1")])
def test_progress(server, tmp_path, slow, capsys, length, news):
    content = bytes(200_000)
    server.replies = [{"body": content, "length": length}]
    archive = Archive(f"{server.url}/a.zip", "sha1", hashlib.sha1(content).hexdigest())
    options = {"download_if_missing": True, "n_retries": 0, "delay": 0}
    fetch_archive(archive, data_home=tmp_path, verbose=True, **options)
    out, err = capsys.readouterr()
    assert not out
    assert err.startswith(f"Downloading a.zip: {news} MB")
