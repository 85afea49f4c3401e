"""The gated softmax classifier."""

from typing import Any

import numpy as np

from .._data.column_stats import Columns
from .._data.inputs import Inputs
from .._models.gated_softmax import GatedSoftmax
from .._training.solvers import SCIPY_METHODS
from .._utils.device import TorchDevice
from .._utils.persistence import public
from .base_classifier import GatedClassifier


@public("skgated")
class GatedSoftmaxClassifier(GatedClassifier):
    """Gated softmax classifier: a mixture of 2^K logistic regressors, summed exactly.

    Binary hidden units choose a blend of linear classifiers for each row, and are
    marginalised in closed form. Inputs are rescaled inside, so no scaler is needed.

    Parameters
    ----------
    n_hidden : int, default=200
        K, the number of binary hidden units.
    n_factors : int, "auto" or None, default="auto"
        F, the number of filters that the classes share. "auto" is `n_hidden`. None
        gives the unfactored model, with K filters for every class.
    alpha : float, default=1e-4
        The objective is the weighted mean log loss plus `alpha` times the sum of
        squares of the weights, biases excluded.
    pretrain_steps : int or "auto", default="auto"
        Updates of class-conditional contrastive divergence before the first `fit`.
        "auto" is a quarter of the updates that ``max_iter="auto"`` makes, or none for
        fewer than ten features.
    generative_weight : float, default=0.0
        Starting weight of the generative term in the hybrid objective. It falls to
        zero half-way through `fit`. Minibatch solvers only.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        How inputs are scaled, and modelled by contrastive divergence: on a unit range,
        or standardised. "auto" is Bernoulli if the columns share a range and their
        values gather at its ends.
    corruption : {"mask", "gaussian", "flip"} or None, default="mask"
        Noise on the training rows, as a regulariser: set entries to their mean, add
        Gaussian noise, or mirror entries within their range.
    corruption_level : float or "auto", default="auto"
        The share of entries masked or flipped, or the noise's standard deviation in
        internal units. "auto" is ``n_features / 200``, up to 0.4. Gaussian inputs stop
        at 0.15 unless there are over 300 of them. It is 0 under a full-batch solver.
    class_weight : dict, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class
        the same total weight.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a rate that rises briefly and then
        falls to zero along a cosine. L-BFGS and conjugate gradients use the exact full
        gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.006 for Adam and 0.05 for SGD, and a third
        of that in `partial_fit`.
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The most rows in a minibatch. "auto" is a sixteenth of the rows, from 32 to 128.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``max(600, 25 * sqrt(n_samples))`` updates, or 500 iterations.
    max_time : float or None, default=None
        Seconds for `fit`. The schedule shortens to end within them.
    tol : float, "auto" or None, default="auto"
        Stop when the loss has not improved by `tol` for `n_iter_no_change` epochs. None
        runs all epochs. "auto" is 1e-4 under `early_stopping` or a full-batch solver,
        and otherwise None.
    early_stopping : bool, default=False
        Apply `tol` to the validation loss, and keep the weights of the best epoch.
    validation_fraction : float or "auto", default="auto"
        The share of rows that `early_stopping` holds out, unless `X_val` is given.
        "auto" is a tenth, and at most 10,000 rows.
    n_iter_no_change : int, default=10
        Epochs without improvement before `tol` stops the fit. An epoch of over 1,000
        updates is checked in parts, and each part counts.
    warm_start : bool, default=False
        Make `fit` continue from the fitted weights, with a new schedule or solver.
    device : str, torch.device or None, default=None
        A PyTorch device to compute on, such as "cuda". None uses NumPy and compiled
        kernels. Fitted attributes are NumPy arrays either way.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the shuffling and all noise.
    verbose : int, default=0
        If positive, show progress: a bar in a terminal or notebook, else plain lines.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    filters_ : ndarray of shape (n_factors, n_features)
        The shared filters of a factored model.
    class_factors_ : ndarray of shape (n_classes, n_factors)
        How each class weighs the filters of a factored model.
    hidden_factors_ : ndarray of shape (n_hidden, n_factors)
        How each hidden unit weighs the filters of a factored model.
    tensor_ : ndarray of shape (n_classes, n_hidden, n_features)
        The weights of an unfactored model. `weight_tensor` serves both forms.
    hidden_bias_ : ndarray of shape (n_classes, n_hidden)
        The hidden units' biases, by class.
    class_bias_ : ndarray of shape (n_classes,)
        The classes' biases.
    visible_bias_ : ndarray of shape (n_features,)
        The inputs' biases in the generative model. They do not affect predictions.
    visible_ : {"bernoulli", "gaussian"}
        What `visible` came to.
    input_offset_, input_scale_ : ndarray of shape (n_features,)
        The weights act on ``(X - input_offset_) * input_scale_``.
    n_iter_ : int
        Epochs that the model has been trained for, pre-training aside.
    loss_curve_ : list of float
        The objective in each epoch, on corrupted rows.
    validation_scores_ : list of float or None
        The negative log loss of the validation rows after each epoch, if there are any.
        It is NaN for an epoch of a call that had none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    References
    ----------
    Memisevic, Zach, Hinton and Pollefeys, "Gated Softmax Classification".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgated import GatedSoftmaxClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = GatedSoftmaxClassifier(50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.96
    True
    """

    def __init__(
        self,
        n_hidden: int = 200,
        *,
        n_factors: int | str | None = "auto",
        alpha: float = 1e-4,
        pretrain_steps: int | str = "auto",
        generative_weight: float = 0.0,
        visible: str = "auto",
        corruption: str | None = "mask",
        corruption_level: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "adam",
        learning_rate_init: float | str = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        max_time: float | None = None,
        tol: float | str | None = "auto",
        early_stopping: bool = False,
        validation_fraction: float | str = "auto",
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        device: str | TorchDevice | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.n_factors = n_factors
        self.alpha = alpha
        self.pretrain_steps = pretrain_steps
        self.generative_weight = generative_weight
        self.visible = visible
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.class_weight = class_weight
        self.solver = solver
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _choose_units(self, columns: Columns) -> None:
        self._choose_visible(columns)
        self._set_units(**columns.units(self.visible_))

    def _model(self) -> GatedSoftmax:
        return self._softmax(Inputs(**self._inputs))

    def _auto(self, name: str, n_rows: int) -> float:
        # A row of few columns has none to spare, and little structure to pre-train on.
        width = self.n_features_in_
        if name == "pretrain_steps":
            return super()._auto("max_iter", n_rows) // 4 if width >= 10 else 0
        if name != "corruption_level":
            return super()._auto(name, n_rows)
        if self.solver in SCIPY_METHODS:  # One fixed draw would only lose information.
            return 0.0
        most = 0.4 if self.visible_ == "bernoulli" else max(0.15, width / 2000)
        return min(most, 0.4, width / 200)
