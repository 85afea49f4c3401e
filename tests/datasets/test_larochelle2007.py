import hashlib
import io
from dataclasses import replace
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgated.datasets import _larochelle2007, fetch_larochelle2007
from skgated.datasets._larochelle2007 import PROBLEMS

IMAGES = np.random.default_rng(0).random((5, 28, 28), np.float32)
LABELS = np.array([0, 1, 1, 0, 1])


@pytest.fixture
def serve(server, monkeypatch, tmp_path):
    """Serve a problem with three training rows and two test rows."""
    monkeypatch.setattr(_larochelle2007, "BASE_URL", server.url)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))

    def serve(name):
        problem, buffer = PROBLEMS[name], io.BytesIO()
        rows = np.column_stack([IMAGES.reshape(5, -1), LABELS])
        with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
            for member, part in [(problem.test, rows[3:]), (problem.train, rows[:3])]:
                with archive.open(member, "w") as file:
                    np.savetxt(file, part, "%16.8e", header="size: 785")
        content = buffer.getvalue()
        checksum = hashlib.sha1(content).hexdigest()
        monkeypatch.setitem(PROBLEMS, name, replace(problem, sha1=checksum))
        server.replies = [{"body": content}]
        return content

    return serve


@pytest.mark.parametrize("name", PROBLEMS)
def test_problems(serve, server, tmp_path, name):
    serve(name)
    problem = fetch_larochelle2007(name, subset="all")
    upright = IMAGES.mT if name in ["back-rand", "back-image"] else IMAGES
    assert_array_equal(problem.images, upright, strict=True)
    assert_array_equal(problem.data, upright.reshape(5, -1), strict=True)
    assert_array_equal(problem.target, LABELS, strict=True)
    assert np.shares_memory(problem.data, problem.images)
    assert problem.data.flags.writeable
    assert len(problem.target_names) == (2 if name.startswith(("rec", "con")) else 10)
    assert all(word in problem.DESCR for word in [name, "Larochelle", "Bengio"])

    filename = PROBLEMS[name].filename
    assert server.paths == [f"/{filename}"]
    assert [path.name for path in tmp_path.glob("skgated/*")] == [filename]


def test_subsets_share_one_download(serve, server, tmp_path):
    serve("convex")
    for params, rows in [({}, slice(3)), ({"subset": "test"}, slice(3, 5))]:
        X, y = fetch_larochelle2007(
            "convex", return_X_y=True, data_home=tmp_path / "elsewhere", **params
        )
        assert_array_equal(X, IMAGES.reshape(5, -1)[rows])
        assert_array_equal(y, LABELS[rows])
    assert len(server.paths) == 1
    assert (tmp_path / "elsewhere" / "skgated" / "convex.zip").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [(slice(100), "incomplete"), (slice(None, None, -1), "sha1 checksum")],
    ids=["truncated", "corrupt"],
)
def test_bad_reply_then_a_good_one(serve, server, tmp_path, damage, message):
    content = serve("rectangles")
    server.replies.insert(0, {"body": content[damage], "length": len(content)})
    with pytest.raises(OSError, match=f"{message}.*save it as .*rectangles.zip"):
        fetch_larochelle2007("rectangles", n_retries=0)
    assert not list(tmp_path.glob("skgated/*"))
    assert len(fetch_larochelle2007("rectangles").data) == 3


def test_retry_warning_points_at_the_caller(serve, server):
    serve("rectangles")
    server.replies.insert(0, {"status": 503})
    with pytest.warns(UserWarning, match="Retry") as warned:
        fetch_larochelle2007("rectangles", delay=0)
    assert warned[0].filename == __file__


@pytest.mark.usefixtures("serve")
def test_download_not_allowed():
    with pytest.raises(OSError, match="download_if_missing is False"):
        fetch_larochelle2007("convex", download_if_missing=False)


@pytest.mark.usefixtures("serve")
def test_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match=r"'name' parameter.*'mnist-basic'"):
        fetch_larochelle2007("mnist")


def test_progress(serve, slow, capsys):
    serve("convex")
    fetch_larochelle2007("convex", verbose=False)
    assert capsys.readouterr() == ("", "")
    fetch_larochelle2007("convex", subset="all")
    lines = [line.split(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["Reading convex.zip: 60%", "Reading convex.zip: 100%"]
