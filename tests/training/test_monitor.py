import numpy as np
import pytest

from skgated._training.monitor import Monitor
from skgated._utils.progress import Progress


def run(monitor, losses):
    """Report epochs until told to stop. The one weight, kept in place, counts them."""
    weights = {"epoch": np.array([-1])}
    for loss in losses:
        weights["epoch"] += 1
        monitor.check(loss, weights)
        if monitor.end_epoch(loss):
            break
    return monitor


def validation(losses):
    return lambda weights: losses[weights["epoch"][0]]


@pytest.mark.parametrize(
    ("losses", "n_epochs"),
    [
        ([5, 5, 5, 1], 3),
        ([5, 4.95, 4.9, 1], 3),  # Gains under tol do not count.
        ([5, 6, 4, 4, 4, 1], 5),  # A gain resets the patience.
        ([1, 5, 3, 0], 3),  # Gains are measured from the best epoch.
    ],
)
def test_stops_after_epochs_without_gain(losses, n_epochs):
    monitor = run(Monitor(tol=0.1, n_iter_no_change=2), losses)
    assert monitor.converged
    assert monitor.losses == losses[:n_epochs]


def test_never_stops_without_tol():
    monitor = run(Monitor(tol=None), [1, 1, 2, 3])
    assert monitor.losses == [1, 1, 2, 3]
    assert not monitor.converged


@pytest.mark.parametrize(("tol", "n_epochs"), [(0, 4), (None, 5)])
def test_early_stopping_keeps_a_copy_of_the_best_weights(tol, n_epochs):
    held_out = [3, 1, 2, 2, 2]
    monitor = Monitor(
        validate=validation(held_out), early_stopping=True, tol=tol, n_iter_no_change=2
    )
    run(monitor, [9, 8, 7, 6, 5])
    assert monitor.validation_scores == [-loss for loss in held_out[:n_epochs]]
    assert monitor.best_weights["epoch"] == 1


def test_validation_is_only_recorded_without_early_stopping():
    monitor = run(Monitor(validate=validation([1, 2, 3]), tol=0), [9, 8, 7])
    assert monitor.validation_scores == [-1, -2, -3]
    assert monitor.best_weights is None


def test_running_out_of_time_stops_but_is_not_convergence(clock):
    monitor = Monitor(max_time=8, started=0)
    clock.now = 2
    assert monitor.time_used() == 0.25
    assert not monitor.check(2, {})
    clock.now = 8
    assert monitor.check(1, {})
    assert not monitor.converged
    assert Monitor(started=0).time_used() == 0


def test_prints_a_line_an_epoch_only_if_verbose(capsys):
    run(Monitor(), [9, 8])
    assert not capsys.readouterr().out
    shown = Progress("demo", enabled=True)
    run(Monitor(validate=validation([2, 1]), progress=shown), [9, 8])
    _, last = capsys.readouterr().out.splitlines()
    assert last.startswith("demo: epoch 2, loss 8, validation loss 1")
