import io
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from tqdm import tqdm

from skgated import ConvolutionalGatedSoftmaxClassifier, RelationalAutoencoder
from skgated._utils import progress
from skgated._utils.progress import Progress
from skgated.feature_extraction import BagOfWarps, PatchEncoder, _encoder


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@contextmanager
def shown_on(screen):
    # Making this lock may start a process, which would keep the screen's file open.
    tqdm.get_lock()
    with redirect_stdout(screen), redirect_stderr(screen):
        yield screen


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def percentages(text):
    return [int(number) for number in re.findall(r"(\d+)%", text)]


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_pipe_gets_a_plain_line_an_epoch(estimator, table, output, solver, capsys):
    quiet = estimator.set_params(solver=solver, tol=None).fit(*table)
    assert capsys.readouterr() == ("", "")
    loud = clone(quiet).set_params(verbose=1).fit(*table)
    assert_array_equal(output(loud, table[0]), output(quiet, table[0]))
    out, err = capsys.readouterr()
    line = rf"^{type(loud).__name__}: epoch (\d), loss [\d.]+, \d+ s left$"
    assert re.findall(line, out, re.M) == ["1", "2", "3"]
    assert not err
    assert "\r" not in out


@pytest.mark.parametrize("columns", [80, 160])
def test_a_terminal_has_room_for_both_losses(table, monkeypatch, columns):
    pty = pytest.importorskip("pty")
    monkeypatch.setenv("COLUMNS", str(columns))
    X, y = table
    model = ConvolutionalGatedSoftmaxClassifier(
        4, pretrain_steps=3, max_iter=2, random_state=0, verbose=1
    )
    reader, writer = pty.openpty()

    def read():
        data = b""
        with open(reader, "rb", 0) as screen, suppress(OSError):
            while piece := screen.read(4096):
                data += piece
        return data.decode()

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        with os.fdopen(writer, "w", encoding="utf-8") as screen, shown_on(screen):
            model.fit(X, y, X_val=X, y_val=y)
    lines = [row.rpartition("\r")[2] for row in reading.result().split("\r\n")]
    assert max(map(len, lines)) < columns
    for part in "pre-training Convolutional", "epoch 2", "validation loss":
        assert part in "".join(lines)


def test_a_notebook_gets_a_bar_without_widgets(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with redirect_stdout(Notebook()) as cell, Progress("a", enabled=True, delay=0) as p:
        p.report("news")
    assert percentages(cell.getvalue())[-1] == 100
    assert "news" in cell.getvalue()
    assert not capsys.readouterr().err


def test_a_stream_may_be_missing_or_minimal():
    written = []
    for stream in None, SimpleNamespace(write=written.append, flush=lambda: None):
        with redirect_stdout(stream), Progress("a", enabled=True) as progress:
            progress.report("news")
    assert "".join(written) == "a: news\n"


def test_a_bar_waits_and_an_error_leaves_it_unfinished():
    with shown_on(Terminal()) as screen, suppress(KeyboardInterrupt):
        with Progress("quick", enabled=True) as progress:
            progress.advance(0.5)
        assert not screen.getvalue()
        with Progress("slow", enabled=True, delay=0.01) as progress:
            time.sleep(0.15)  # tqdm draws at most ten times a second.
            progress.advance(0.25)
            raise KeyboardInterrupt
    assert set(percentages(screen.getvalue())) == {25}
    assert screen.getvalue().endswith("\n")


def test_lines_are_rare_and_tell_the_time_left(clock, capsys):
    with Progress("a", enabled=True) as progress:
        for clock.now in range(30):
            progress.advance(clock.now / 100)
    assert capsys.readouterr().out == "a: 11%, 89 s left\na: 22%, 78 s left\n"


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("kind", [PatchEncoder, BagOfWarps])
def test_long_transforms(kind, n_jobs, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", 5)
    X = np.random.default_rng(0).random((2, 5, 10, 10))
    model = kind(FunctionTransformer(), patch_size=2, n_jobs=n_jobs, random_state=0)
    quiet = model.fit_transform(X)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(model.set_params(verbose=1).transform(X), quiet)
    shares = percentages(capsys.readouterr().out)
    assert len(shares) > len(X)  # There is news from inside a sample.
    assert shares == sorted(set(shares))
    assert shares[-1] == 100


@pytest.mark.parametrize("kind", [PatchEncoder, BagOfWarps])
def test_a_gated_encoder_shows_its_training(kind, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
    encoder = make_pipeline(StandardScaler(), RelationalAutoencoder(2, max_iter=1))
    model = kind(encoder, patch_size=2, max_patches=20, random_state=0, verbose=1)
    model.fit(np.random.default_rng(0).random((2, 5, 6, 6)))
    out = capsys.readouterr().out
    assert "RelationalAutoencoder: epoch 1" in out
    assert ("BagOfWarps sampling: 100%" in out) == (kind is BagOfWarps)
    assert encoder[-1].verbose == model.encoder_[-1].verbose == 0
