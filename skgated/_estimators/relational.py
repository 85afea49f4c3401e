"""The relational autoencoder."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from .._data.column_stats import Columns
from .._data.dataset import Rows
from .._data.inputs import Inputs
from .._data.random import Corruption
from .._models.initialization import quadrature_filters, search_planes
from .._models.losses import LOSSES
from .._models.relational import Relational
from .._training.monitor import Monitor
from .._training.optimizers import State
from .._training.solvers import SCIPY_METHODS
from .._utils.arrays import Array, Constant, Weights
from .._utils.device import TorchDevice, move
from .._utils.pairs import warn_if_unjoined_pairs
from .._utils.persistence import public
from .._utils.sklearn_compat import Interval
from .base_autoencoder import GatedAutoencoder
from .fitted_model import INPUT_DTYPES, result_dtype

_FILTERS = "x_filters", "y_filters"
_N_REFERENCES = 16


@public("skgated")
class RelationalAutoencoder(GatedAutoencoder):
    """Relational autoencoder: features of how x turns into y, whatever x shows.

    A row is a pair ``[x | y]``, as :func:`~skgated.preprocessing.make_pairs` builds it.
    Mapping units read products of filter responses to x and y, and are trained to
    carry one image to the other.

    `fit` warns if unseen pairs are explained hardly better than mismatched ones. For
    that check, a minibatch fit of 150 or more pairs with no validation rows sets aside
    a tenth of them, 50 at most.

    Parameters
    ----------
    n_hidden : int, default=50
        K, the number of mapping units.
    n_factors : int, "auto" or None, default="auto"
        F, the number of filter pairs. "auto" is ``4 * n_hidden``. None gives the
        unfactored model, in which every column of x meets every column of y.
    alpha : float, default=1e-4
        The objective is the weighted mean loss of a row, summed over its features, plus
        `alpha` times the sum of squares of the weights, biases excluded.
    n_features_x : int or None, default=None
        The number of columns of x. None is half of them.
    symmetric : bool, default=True
        Reconstruct x from y as well as y from x.
    pretrain_steps : int, default=150
        Steps of a search for the planes that the transformations turn, where the first
        `fit` starts its filters. It needs a factored model, x and y of one width up to
        2,000, and ten rows a column of x. Otherwise, or at 0, filters start at random.
    loss : {"auto", "squared_error", "cross_entropy", "multinomial"}, default="auto"
        For real values, which are standardised inside; for values between two ends,
        such as binary pixels; or for counts and one-hot rows. "auto" is cross-entropy
        if the columns share a range and gather at its ends, else squared error.
    corruption : {"auto", "mask", "gaussian", "flip"} or None, default="auto"
        The noise to be undone: set entries to their mean, add Gaussian noise, or mirror
        entries within their range. It is drawn independently for the two images.
        "auto" is Gaussian noise under squared error, and otherwise masking.
    corruption_level : float or "auto", default="auto"
        The share of entries masked or flipped, or the noise's standard deviation in
        internal units. "auto" is 0.3 for masking, 0.5 for Gaussian noise and 0.1 for
        flips.
    topography : {"1d", "2d"} or None, default=None
        Start each unit on neighbouring factors of a ring or a torus, so that neighbours
        learn similar filters. None starts at random. Factored models only.
    normalize_filters : bool, default=True
        Keep all filters at one length, which is free to grow. Minibatch solvers only.
    tie_mappings : bool, default=False
        Decode with the encoder's mappings, as the paper's equations do.
    positive_mappings : bool, default=False
        Keep the mappings non-negative.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a rate that rises briefly and then
        falls to zero along a cosine. L-BFGS and conjugate gradients use the exact full
        gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.005 for Adam, and less for SGD the wider
        the rows are. SGD's gradients are clipped.
        `partial_fit` takes a third of "auto".
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The most rows in a minibatch. "auto" is a sixteenth of the rows, from 32 to 128.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``max(400, 40 * sqrt(n_samples))`` updates, or 500 iterations.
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
    x_filters_, y_filters_ : ndarray of shape (n_factors, n_features_x or n_features_y)
        The filter pairs of a factored model.
    mappings_ : ndarray of shape (n_hidden, n_factors)
        How each unit reads the products of filter responses. In an unfactored model it
        has a column for each product of two inputs.
    decoder_mappings_ : ndarray of the same shape
        How each unit gates the decoder. Absent if `tie_mappings` is set.
    hidden_bias_ : ndarray of shape (n_hidden,)
        The biases of those units.
    x_bias_, y_bias_ : ndarray of shape (n_features_x,) or (n_features_y,)
        The biases of the reconstructions.
    n_features_x_ : int
        The number of columns of x.
    loss_ : str
        What `loss` came to.
    input_offset_, input_scale_ : ndarray of shape (n_features,)
        The weights act on ``(X - input_offset_) * input_scale_``.
    n_iter_ : int
        Epochs that the model has been trained for.
    loss_curve_ : list of float
        The objective in each epoch.
    validation_scores_ : list of float or None
        The negative loss of the validation rows after each epoch, if there are any,
        under one fixed draw of the corruption. NaN for an epoch that had none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    References
    ----------
    Memisevic, "Gradient-based learning of higher-order image features".

    Examples
    --------
    >>> from skgated import RelationalAutoencoder
    >>> from skgated.datasets import make_shifted_dots
    >>> pairs = make_shifted_dots(1000, size=6, density=0.2, random_state=0)
    >>> model = RelationalAutoencoder(10, random_state=0).fit(pairs)
    >>> model.transform(pairs).shape
    (1000, 10)
    >>> model.score(pairs) > 0.2
    True
    """

    _parameter_constraints: dict[str, Any] = {
        **GatedAutoencoder._parameter_constraints,
        "n_features_x": [Interval(Integral, 1, None, closed="left"), None],
        "symmetric": ["boolean"],
        "pretrain_steps": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_hidden: int = 50,
        *,
        n_factors: int | str | None = "auto",
        alpha: float = 1e-4,
        n_features_x: int | None = None,
        symmetric: bool = True,
        pretrain_steps: int = 150,
        loss: str = "auto",
        corruption: str | None = "auto",
        corruption_level: float | str = "auto",
        topography: str | None = None,
        normalize_filters: bool = True,
        tie_mappings: bool = False,
        positive_mappings: bool = False,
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
        self.n_features_x = n_features_x
        self.symmetric = symmetric
        self.pretrain_steps = pretrain_steps
        self.loss = loss
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.topography = topography
        self.normalize_filters = normalize_filters
        self.tie_mappings = tie_mappings
        self.positive_mappings = positive_mappings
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

    def apply_mapping(self, x: Any, h: Any) -> Array:
        """Transform images as the mapping units `h` say.

        Parameters
        ----------
        x : {array-like, sparse matrix} of shape (n_samples, n_features_x)
            The images, as flat rows or a stack.
        h : array-like of shape (n_samples, n_hidden), (1, n_hidden) or (n_hidden,)
            Mapping units from `transform`: for each image, or one set for all.

        Returns
        -------
        y : ndarray of shape (n_samples, n_features_y)
            The transformed images, in the units of y.
        """
        check_is_fitted(self)
        x = self._check_x(x)
        h = check_array(np.atleast_2d(h), dtype=result_dtype(x.dtype), input_name="h")
        shape = x.shape[0], self._n_features_out
        if h.shape[1] != shape[1] or len(h) not in (1, shape[0]):
            raise ValueError(
                f"The {shape[0]} images need one mapping each, or one for all: the "
                f"shape {shape} or {(1, shape[1])}, not {h.shape}."
            )
        y = self._map_rows(self._model().apply_mapping, x, np.broadcast_to(h, shape))
        return self._to_user_units(y, slice(self.n_features_x_, None))

    def analogy(self, pairs: Any, x: Any) -> Array:
        """Do to new images what was done in example pairs.

        Parameters
        ----------
        pairs : {array-like, sparse matrix} of shape (n_samples or 1, n_features)
            An example pair for each image, or one for all.
        x : {array-like, sparse matrix} of shape (n_samples, n_features_x)
            The new images, as flat rows or a stack.

        Returns
        -------
        y : ndarray of shape (n_samples, n_features_y)
            The transformed images, in the units of y.
        """
        return self.apply_mapping(x, self.transform(pairs))

    def decision_function(self, X: Any) -> Array:
        """Return how much better x explains y than unrelated images do.

        The unrelated images are 16 of the training x. Under squared error, images of 16
        or more columns are first brought to one brightness and contrast.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The pairs.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The log of y's mean reconstruction loss from the unrelated images over its
            loss from x. It is about 0 for an unrelated pair, and higher for a true one.
        """
        X = self._check_input(X)
        references = Constant(self._references)
        relatedness = partial(self._model().relatedness, references=references)
        return self._map_rows(relatedness, X)

    def _check_ignored_y(self, X: Any, y: Any) -> None:
        warn_if_unjoined_pairs(self, X, y)

    def _check_x(self, x: Any) -> Array:
        if hasattr(x, "columns") and hasattr(self, "feature_names_in_"):
            # make_pairs marks the names of x with a prefix.
            fitted = list(self.feature_names_in_[: self.n_features_x_])
            for names in fitted, [name.removeprefix("x_") for name in fitted]:
                if set(names) == set(x.columns):
                    x = x[names]
        x = check_array(
            x, accept_sparse="csr", dtype=INPUT_DTYPES, allow_nd=True, input_name="x"
        )
        x = x.reshape(x.shape[0], -1)
        if x.shape[1] != self.n_features_x_:
            raise ValueError(
                f"x has {x.shape[1]} values an image, but the model was fitted with "
                f"{self.n_features_x_}. Pass the x halves alone, not whole pairs."
            )
        return x

    @property
    def _n_features_out(self) -> int:
        return len(self.hidden_bias_)

    def _group(self, columns: Columns) -> list[Columns]:
        n_features = self.n_features_in_
        width = self.n_features_x_ = self._x_width()
        if not 0 < width < n_features:
            raise ValueError(
                f"A pair is one row [x | y], but n_features={n_features} with "
                f"n_features_x={self.n_features_x} leaves one of them no column. Join "
                "x and y with make_pairs, and set n_features_x to the width of x."
            )
        if self.n_features_x is None and n_features % 2:
            warnings.warn(
                f"X has an odd number of columns, {n_features}, so the first {width} "
                "are taken as x. Set n_features_x to say where x ends.",
                stacklevel=8,
            )
        return [columns[:width], columns[width:]]

    def _x_width(self) -> int:
        return self.n_features_x or self.n_features_in_ // 2

    def _requested_structure(self) -> dict[str, Any]:
        return {**super()._requested_structure(), "n_features_x": self._x_width()}

    def _usual_corruption_level(self, kind: str | None) -> float:
        return 0.5 if kind == "gaussian" else 0.3

    def _initial_weights(self, rows: Rows, rng: np.random.Generator) -> Weights:
        # Quantiles along a random direction spread the references over the images,
        # and do not depend on whether a row is repeated or weighted.
        pairs, _, weight = rows.sample(1000, seed=0).whole()
        x = pairs[:, : self.n_features_x_]
        order = np.argsort(x @ np.random.default_rng(0).normal(size=x.shape[1]))
        levels = (np.arange(_N_REFERENCES) + 0.5**0.5) / _N_REFERENCES
        self._references = x[order[np.searchsorted(weight[order].cumsum(), levels)]]
        return super()._initial_weights(rows, rng)

    def _n_witnesses(self, n_rows: int) -> int:
        # A model that has memorised its pairs prefers them too, so only others can
        # tell. Full-batch solvers promise the exact objective, and keep every row.
        if n_rows < 150 or self.solver in SCIPY_METHODS:
            return 0
        return min(50, n_rows // 10)

    def _diagnose(self, seen: Rows, unseen: Rows) -> str | None:
        if len(seen) < 100 or len(unseen) < 15:  # Fewer rows are no evidence.
            return super()._diagnose(seen, unseen)
        if fault := super()._diagnose(seen, unseen):
            return fault
        if self._model().preference_for_true_pairs(*self._evidence(unseen)) < 0.7:
            return (
                "explains true pairs hardly better than mismatched ones. Check that "
                "each row is [x | y], with x ending at n_features_x. If so, give more "
                "pairs or raise max_iter, and whiten natural images first."
            )
        return None

    def _pretrain(self, state: State, rows: Rows, monitor: Monitor) -> None:
        """Lay the filters in the planes that the transformations turn."""
        width, n_factors = self.n_features_x_, self._structure["n_factors"] or 0
        n_planes = min(n_factors // 4, width // 2)
        comparable = 2 * width == self.n_features_in_ and len(rows) >= 10 * width
        if not (self.pretrain_steps and n_planes and comparable and width <= 2000):
            return
        sample = rows.sample(max(8000, 10 * width), state.seed).whole()
        search = search_planes(*self._model().split(sample.x), sample.weight, n_planes)
        basis = next(search)
        for _ in range(self.pretrain_steps):
            if monitor.time_used() > 0.25:
                break
            basis = next(search)
        # Lengths of 1 / (a column's typical size) give responses of about 1.
        length = (2 * width) ** 0.5 / Inputs(**self._inputs).spread
        for name, start in zip(_FILTERS, quadrature_filters(basis), strict=True):
            state.weights[name][: len(start)] = move(length * start, self._device)

    def _model(self) -> Relational:
        inputs, loss = Inputs(**self._inputs), LOSSES[self.loss_]
        x, y = inputs[: self.n_features_x_], inputs[self.n_features_x_ :]
        return Relational(
            gating=self._gating(x, y, _FILTERS),
            x_loss=loss(x),
            y_loss=loss(y),
            corruption=Corruption(),
            symmetric=self.symmetric,
        )
