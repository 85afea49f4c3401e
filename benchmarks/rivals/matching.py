"""Rivals that score every x against every y: linear CCA, and a two-tower network."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _scaler(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    mean, std = rows.mean(axis=0), rows.std(axis=0)
    floor = 0.1 * np.median(std)  # A pixel that is nearly always blank must stay small.
    return lambda new: (new - mean) / np.where(std < 1e-9, 1, np.maximum(std, floor))


def cca(x: np.ndarray, y: np.ndarray) -> Iterator[Scorer]:
    """Yield the Gaussian log likelihood ratio of regularised CCA, for some ridges."""
    scale_x, scale_y = _scaler(x), _scaler(y)
    x, y = scale_x(x), scale_y(y)
    for ridge in 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1:
        spectra = (np.linalg.eigh(np.cov(side.T)) for side in (x, y))
        A, B = (axes / np.sqrt(variances + ridge) for variances, axes in spectra)
        U, r, Vt = np.linalg.svd((x @ A).T @ (y @ B) / len(x), full_matrices=False)

        def score(X, Y, A=A @ U, B=B @ Vt.T, r=r):  # noqa: ANN001, ANN202
            a, b, gain = scale_x(X) @ A, scale_y(Y) @ B, r / (1 - r**2)
            own = (a**2 @ (r * gain))[:, None] + b**2 @ (r * gain)
            return (a * gain) @ b.T - own / 2

        yield score


def two_towers(x: np.ndarray, y: np.ndarray) -> Iterator[Scorer]:
    """Yield networks of 256 hidden units, trained by a symmetric contrastive loss."""
    import torch
    from torch import nn

    scalers = _scaler(x), _scaler(y)

    def tensors(*sides: np.ndarray) -> list[torch.Tensor]:
        return [torch.tensor(s(a)).float() for s, a in zip(scalers, sides, strict=True)]

    rows = tensors(x, y)
    for dropout, n_steps in product((0, 0.2), (500, 3000)):
        torch.manual_seed(0)
        towers = nn.ModuleList(
            nn.Sequential(
                nn.Linear(side.shape[1], 256),
                nn.ReLU(),
                nn.Dropout(dropout),
                nn.Linear(256, 64),
            )
            for side in rows
        )

        def similarity(sides: list, towers: nn.ModuleList = towers) -> torch.Tensor:
            a, b = (nn.functional.normalize(towers[i](sides[i])) for i in (0, 1))
            return 15 * a @ b.T

        optimizer = torch.optim.AdamW(towers.parameters(), 0.003, weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
        for _ in range(n_steps):
            batch = torch.randperm(len(x))[:128]
            scores = similarity([side[batch] for side in rows])
            both = scores.log_softmax(0) + scores.log_softmax(1)
            optimizer.zero_grad()
            (-both.diagonal().mean()).backward()
            optimizer.step()
            schedule.step()
        towers.eval()
        yield lambda X, Y, f=similarity: f(tensors(X, Y)).detach().numpy()
