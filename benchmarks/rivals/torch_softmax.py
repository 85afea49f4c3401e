"""The factored gated softmax classifier in eager PyTorch, with fused Adam."""

import numpy as np
import torch
from torch.nn import functional

from skgated import GatedSoftmaxClassifier
from skgated._training.solvers import schedule


class TorchGatedSoftmax:
    """Trains as `start` would: same weights, masking, rates, penalty and schedule.

    `start` is a classifier fitted with ``max_iter=0``, with no "auto" left in its rate,
    batch size or corruption level.
    """

    def __init__(self, start: GatedSoftmaxClassifier, n_epochs: int) -> None:
        self.start, self.n_epochs = start, n_epochs

    def fit(self, X: np.ndarray, y: np.ndarray) -> "TorchGatedSoftmax":
        """Train on float32 rows and labels from 0."""
        start, model = self.start, self.start._model()
        torch.manual_seed(0)
        names = [*model.shapes(), "hidden_bias", "class_bias"]
        self.weights = {
            name: torch.tensor(getattr(start, f"{name}_"), requires_grad=True)
            for name in names
        }
        groups = [
            {
                "params": [weight],
                "lr": start.learning_rate_init * model.step_size(name),
                "weight_decay": 0 if name.endswith("bias") else 2 * start.alpha,
            }
            for name, weight in self.weights.items()
        ]
        optimizer = torch.optim.Adam(groups, fused=True)
        n_batches = -(-len(X) // start.batch_size)
        n_steps = self.n_epochs * n_batches
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: schedule((step + 0.5) / n_steps)
        )
        inputs, labels = self._rescale(X), torch.as_tensor(y, dtype=torch.long)
        level = start.corruption_level
        for _ in range(self.n_epochs):
            for index in torch.randperm(len(X)).tensor_split(n_batches):
                x = inputs[index]
                if level:  # On a CPU this is faster than functional.dropout.
                    x.mul_(torch.rand_like(x).ge_(level)).div_(1 - level)
                loss = functional.cross_entropy(self._scores(x), labels[index])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                scheduler.step()
        return self

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        """Return the accuracy."""
        with torch.no_grad():
            best = [self._scores(x).argmax(1) for x in self._rescale(X).split(1000)]
        return float(np.mean(torch.cat(best).numpy() == y))

    def _rescale(self, X: np.ndarray) -> torch.Tensor:
        offset = torch.tensor(self.start.input_offset_, dtype=torch.float32)
        scale = torch.tensor(self.start.input_scale_, dtype=torch.float32)
        return (torch.from_numpy(X) - offset).mul_(scale)

    def _scores(self, x: torch.Tensor) -> torch.Tensor:
        w = self.weights
        gated = functional.linear(x, w["filters"])[:, None] * w["class_factors"]
        z = functional.linear(gated, w["hidden_factors"]) + w["hidden_bias"]
        return functional.softplus(z).sum(-1) + w["class_bias"]
