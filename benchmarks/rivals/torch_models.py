"""The gated classifiers in PyTorch with fused Adam, run eagerly."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .recipe import Recipe, schedule

linear = functional.linear


def _scores(w: dict, x: torch.Tensor) -> torch.Tensor:
    if "tensor" in w:
        z = linear(x, w["tensor"].flatten(0, 1)).unflatten(1, w["hidden_bias"].shape)
    else:
        gated = linear(x, w["filters"])[:, None] * w["class_factors"]
        z = linear(gated, w["hidden_factors"])
    return functional.softplus(z + w["hidden_bias"]).sum(-1) + w["class_bias"]


def _convolutional_scores(recipe: Recipe, w: dict, x: torch.Tensor) -> torch.Tensor:
    """Score 28 × 28 images, for a factored model with one region."""
    size = round(w["filters"].shape[1] ** 0.5)
    filters = w["filters"].view(-1, 1, size, size)
    responses = functional.conv2d(x.view(-1, 1, 28, 28), filters, stride=recipe.stride)
    gains = 1 + w["region_gains"][:, 0]
    mixed = w["class_factors"][:, None] * w["hidden_factors"] * gains[..., None]
    bias = gains * w["hidden_bias"] + w["region_offsets"][:, 0]
    z = linear(responses.flatten(2).mT, mixed.flatten(0, 1), bias.flatten())
    sums = functional.softplus(z).sum(1).unflatten(1, w["hidden_bias"].shape)
    return sums.sum(-1) + w["class_bias"]


def _corrupt(recipe: Recipe, x: torch.Tensor) -> torch.Tensor:
    if recipe.level == 0:
        return x
    # On a CPU this is faster than functional.dropout.
    return torch.rand_like(x).ge_(recipe.level).mul_(x).div_(1 - recipe.level)


def _loss(recipe: Recipe, w: dict, rows: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    scores = partial(_convolutional_scores, recipe) if recipe.stride else _scores
    return functional.cross_entropy(scores(w, _corrupt(recipe, rows)), y)


class TorchTrainer:
    """Follows a recipe."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.loss = recipe, partial(_loss, recipe)

    def fit(self, X: np.ndarray, y: np.ndarray, n_epochs: int) -> dict[str, Any]:
        """Return the trained weights."""
        recipe = self.recipe
        torch.manual_seed(0)
        w = {n: torch.tensor(a, requires_grad=True) for n, a in recipe.weights.items()}
        groups = [
            {"params": [w[n]], "lr": recipe.rates[n], "weight_decay": recipe.decays[n]}
            for n in w
        ]
        optimizer = torch.optim.Adam(groups, fused=True)
        n_steps = n_epochs * (len(X) // recipe.batch_size)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: schedule((step + 0.5) / n_steps)
        )
        inputs, labels = torch.from_numpy(recipe.rescale(X)), torch.as_tensor(y).long()
        for _ in range(n_epochs):
            for index in torch.randperm(len(X)).split(recipe.batch_size):
                optimizer.zero_grad()
                self.loss(w, inputs.index_select(0, index), labels[index]).backward()
                with torch.no_grad():
                    for name in recipe.damped:
                        whole = w[name].grad + recipe.decays[name] * w[name]
                        w[name].grad -= 0.9 * whole.mean(-1, keepdim=True)
                    optimizer.step()
                scheduler.step()
        return {name: value.detach().numpy() for name, value in w.items()}
