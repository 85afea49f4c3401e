"""Building the data folder, with every address answered by a loopback server."""

import hashlib
import io
import json
import tarfile
import urllib.request
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from benchmarks import get_data, problems
from skgated.datasets import _cifar10, _larochelle2007

# Failed downloads warn before they retry, and scikit-learn leaves their replies open.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def files(monkeypatch):
    """What the server holds, by the end of its path."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            found = [body for end, body in files.items() if self.path.endswith(end)]
            self.send_response(200 if found else 404)
            self.send_header("Content-Length", len(b"".join(found)))
            self.end_headers()
            self.wfile.write(b"".join(found))

        def log_message(self, *args):
            pass

    class ToLoopback(urllib.request.BaseHandler):
        def default_open(self, request):
            path = urlsplit(request.full_url).path
            return direct.open(f"http://127.0.0.1:{server.server_port}{path}")

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # Between retries.
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = Thread(target=server.serve_forever, kwargs={"poll_interval": 0.005})
        thread.start()
        urllib.request.install_opener(urllib.request.build_opener(ToLoopback))
        yield files
        urllib.request.install_opener(None)
        server.shutdown()
        thread.join()


def openml(number, columns, rows):
    """Return the replies for a data set, whose last column is its target."""
    kinds = {n: f"{{{','.join(v)}}}" if v else "numeric" for n, v in columns.items()}
    lines = ["@relation r", *(f"@attribute {n} {k}" for n, k in kinds.items()), "@data"]
    arff, target = "\n".join(lines + rows).encode(), list(columns)[-1]
    description = {"id": str(number), "name": "r", "version": "1", "status": "active"}
    description |= {"format": "ARFF", "description": "", "file_id": str(number)}
    description |= {"url": f"https://openml.org/data/{number}.arff"}
    description |= {"md5_checksum": hashlib.md5(arff).hexdigest()}
    description |= {"default_target_attribute": target}
    features = [
        {"index": str(i), "name": name, "data_type": "nominal" if values else "numeric"}
        | {"is_target": str(name == target).lower(), "number_of_missing_values": "0"}
        | {"is_ignore": "false", "is_row_identifier": "false"}
        for i, (name, values) in enumerate(columns.items())
    ]
    replies = {
        f"/data/{number}": {"data_set_description": description},
        f"/features/{number}": {"data_features": {"feature": features}},
        f"/qualities/{number}": {"data_qualities": {"quality": []}},
    }
    return {f"/{number}.arff": arff} | {
        path: json.dumps(reply).encode() for path, reply in replies.items()
    }


def test_files_from_openml_and_adbench(files, tmp_path):
    columns = {"age": (), "sex": ("f", "m"), "body": (), "one": (), "alive": ("0", "1")}
    files |= openml(40945, columns, ["30,f,1,1,1", "?,m,2,1,0", "8,m,3,1,1"])
    pixels = {f"p{i}": () for i in range(784)} | {"class": ("3", "7")}
    files |= openml(554, pixels, [f"{'255,' * 784}7"] * 3)
    np.savez(buffer := io.BytesIO(), X=np.eye(3), y=[0, 0, 1])
    files["/29_Pima.npz"] = buffer.getvalue()

    missing = get_data.build(tmp_path)
    table = pd.read_parquet(tmp_path / "tables/titanic.parquet")
    assert list(table) == ["age", "sex", "target"]
    assert (table.sex.dtype, table.age.isna().sum()) == ("category", 1)
    mnist = problems.load(tmp_path, "mnist")
    assert (mnist["X_train"].shape, mnist["y_train"].tolist()) == ((3, 28, 28), [7] * 3)
    assert problems.load(tmp_path / "anomaly", "pima")["y"].tolist() == [0, 0, 1]
    assert len(missing) == len(get_data.sources()) + len(get_data.BY_HAND) - 3
    assert missing["tables/adult.parquet"].startswith(
        "OpenML's data set 1590. The down"
    )
    assert "middlebury" in missing["stereo/*.npz"]
    assert not list(tmp_path.rglob("*.part"))

    files.clear()
    assert get_data.build(tmp_path).keys() == missing.keys()  # It keeps what it has.


def test_online_shoppers_completes_the_34_tables(files, tmp_path):
    columns = {"PageValues": (), "Browser": ("1", "2"), "Revenue": ("True", "False")}
    files |= openml(46947, columns, ["0.5,2,True", "0,1,False"])

    missing = get_data.build(tmp_path)
    assert sum(name.startswith("tables/") for name in missing) == 33
    table = pd.read_parquet(tmp_path / "tables/online_shoppers.parquet")
    assert table.Browser.dtype == "category"
    assert table.to_numpy().tolist() == [[0.5, "2", "True"], [0, "1", "False"]]


def test_signals_have_their_channels_last(files, tmp_path):
    header = b"# Source: a, b\r\n@classLabel true run walk\r\n@data\r\n"
    files |= {
        "/11206204/files/Epilepsy_TRAIN.ts": header + b"1,2,3:4,5,6e-1:run\r\n",
        "/11206204/files/Epilepsy_TEST.ts": header + b"0,0,0:7,8,9:walk\n" * 2 + b"\n",
        "/11191244/files/GunPoint_TRAIN.ts": b"@data\n1,2:-1\n3,4:1",
        "/11191244/files/GunPoint_TEST.ts": b"@data\n5,6:1",
        "/Ham_TRAIN.ts": b"<html>Try again later</html>",
        "/Ham_TEST.ts": b"@data\n5,6:1",
    }

    missing = get_data.build(tmp_path)
    assert sum(name.startswith("signals/") for name in missing) == 20
    assert "zenodo.org/records/11197526" in missing["signals/Ham.npz"]
    data = problems.load(tmp_path / "signals", "Epilepsy")
    expected = np.float32([[[1, 4], [2, 5], [3, 0.6]]])
    np.testing.assert_array_equal(data["X_train"], expected, strict=True)
    assert data["X_test"].tolist() == [[[0, 7], [0, 8], [0, 9]]] * 2
    assert [*data["y_train"], *data["y_test"]] == ["run", "walk", "walk"]
    data = problems.load(tmp_path / "signals", "GunPoint")
    assert data["X_train"].tolist() == [[[1], [2]], [[3], [4]]]
    assert data["y_train"].tolist() == ["-1", "1"]


def test_published_accuracy_is_that_of_the_official_split(files, tmp_path):
    names = list(get_data.SIGNAL_RECORDS)
    values = np.random.default_rng(0).random((len(names), 2))
    expected = pd.DataFrame(values, names, ["ROCKET", "HIVE-COTE 2"])
    several = expected.index.isin(["ERing", "NATOPS"])
    for end, rival, rows in (
        ("/Univariate/ROCKET_accuracy.csv", "ROCKET", ~several),
        ("/Multivariate/ROCKET_TESTFOLDS.csv", "ROCKET", several),
        ("/Univariate/HC2_accuracy.csv", "HIVE-COTE 2", ~several),
        ("/Multivariate/HC2_accuracy.csv", "HIVE-COTE 2", several),
    ):
        lines = [f"{name},{value},0" for name, value in expected[rival][rows].items()]
        files[end] = "\n".join(["folds:,0,1", "Unwanted,1,1", *lines[::-1]]).encode()

    get_data.build(tmp_path)
    published = pd.read_csv(tmp_path / "signals/published_accuracy.csv", index_col=0)
    pd.testing.assert_frame_equal(published, expected.rename_axis("dataset"))


def test_files_from_our_own_fetchers(files, tmp_path, monkeypatch):
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:gz") as archive:
        for name in _cifar10._MEMBERS["all"]:
            (member := tarfile.TarInfo(name)).size = 3073
            archive.addfile(member, io.BytesIO(bytes([4] * 3073)))
    problem = _larochelle2007.PROBLEMS["convex"]
    with ZipFile(zipped := io.BytesIO(), "w") as archive:
        for name in problem.train, problem.test:
            archive.writestr(name, "1.0 " * 784 + "1\n")
    files |= {".tar.gz": tar.getvalue(), "/convex.zip": zipped.getvalue()}
    checksum = hashlib.sha256(tar.getvalue()).hexdigest()
    monkeypatch.setattr(
        _cifar10, "ARCHIVE", replace(_cifar10.ARCHIVE, checksum=checksum)
    )
    problem = replace(problem, sha1=hashlib.sha1(zipped.getvalue()).hexdigest())
    monkeypatch.setitem(_larochelle2007.PROBLEMS, "convex", problem)

    assert "404" in get_data.build(tmp_path)["rectangles.npz"]
    assert problems.cifar10(tmp_path).X.shape == (5, 32, 32, 3)
    assert problems.larochelle(tmp_path, "convex").X_test.tolist() == [[1.0] * 784]


def test_a_benchmark_refuses_an_incomplete_group(tmp_path):
    (tmp_path / "tables").mkdir()
    paths = [tmp_path / f"tables/{name}.parquet" for name in sorted(get_data.TABLE_IDS)]
    for path in paths[1:]:
        path.touch()
    with pytest.raises(SystemExit, match=r"tables lacks adult\.parquet\. Run"):
        get_data.all_files(tmp_path, "tables")
    paths[0].touch()
    assert get_data.all_files(tmp_path, "tables") == paths
