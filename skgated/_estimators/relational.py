"""The relational autoencoder."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from .._data.frames import column_names
from .._data.inputs import InputStats
from .._data.targets import Targets
from .._models.losses import LOSSES
from .._models.relational import Relational
from .._recipes import autoencoders
from .._recipes.autoencoders import AutoencoderRecipe
from .._recipes.recipe import Params, Problem
from .._training.fit import TrainingPlan
from .._training.pretraining import pretrain_planes
from .._training.runner import Runner
from .._utils.arrays import Weights, result_dtype
from .._utils.device import TorchDevice
from .._utils.pairs import named_width
from .._utils.patch_grid import Shape
from .._utils.persistence import public
from .._utils.sklearn_compat import Interval
from .base_autoencoder import AutoencoderStructure, BaseGatedAutoencoder
from .diagnostics import RelationalDiagnostics
from .matching import draw_references, fit_matcher, read_matcher, score_all_pairs
from .prediction import FittedModel
from .validation import INPUT_DTYPES


@dataclass(frozen=True, kw_only=True)
class RelationalStructure(AutoencoderStructure):
    """An autoencoder's structure, with the column at which y begins."""

    n_features_x: int

    @property
    def column_groups(self) -> tuple[slice, slice]:
        """The columns of x and of y."""
        return slice(0, self.n_features_x), slice(self.n_features_x, *self.sample_shape)

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"n_features_x_": self.n_features_x}


@public("skgated")
class RelationalAutoencoder(BaseGatedAutoencoder[RelationalStructure, Relational]):
    """Relational autoencoder: matching pairs, and features of what turns x into y.

    A row is a pair ``[x | y]``, as :func:`~skgated.preprocessing.make_pairs` builds it.
    Mapping units read products of filter responses to x and y, and are trained to
    predict one image from the other. `decision_function` and `pairwise_scores` tell
    whether an x and a y belong together.

    A minibatch fit of 20 or more pairs with no validation rows sets aside a tenth of
    them, from 5 to 200. They calibrate the match score, and `fit` warns if the mapping
    units explain them hardly better than mismatched pairs.

    Parameters
    ----------
    n_hidden : int, default=50
        K, the number of mapping units.
    n_features_x : int or None, default=None
        The number of columns of x. None is half of them, or those that `make_pairs`
        has named for x.
    n_factors : int, "auto" or None, default="auto"
        F, the number of filter pairs. "auto" is ``4 * n_hidden``. None gives the
        unfactored model, in which every column of x multiplies every column of y.
    corruption_level : float or "auto", default="auto"
        The fraction of entries masked or flipped, or the noise's standard deviation on
        scaled inputs. "auto" is 0.3 for masking, 0.5 for Gaussian noise and 0.1 for
        flips.
    alpha : float, default=1e-4
        The objective is the weighted mean loss of a row, summed over its features, plus
        `alpha` times the sum of squares of the weights, biases excluded.
    symmetric : bool, default=True
        Reconstruct x from y as well as y from x.
    pretrain_steps : int, default=150
        Steps of a search for the planes that the transformations rotate, which gives
        the initial filters. It needs a factored model, x and y of one width up to
        2,000, and ten rows per column of x. Otherwise, or at 0, they are random.
    data_kind : {"auto", "table", "pixels", "sparse"}, default="auto"
        The kind of data, on which the other "auto" settings and the clipping of extreme
        values depend. "auto" guesses it in a way that the columns' units and origins do
        not affect, and is "table" where the evidence is weak.
    loss : {"auto", "squared_error", "cross_entropy", "multinomial"}, default="auto"
        For real values, which are standardised inside; for values between two bounds,
        such as binary pixels; or for counts and one-hot rows. "auto" is cross-entropy
        for nearly black and white pixels and if every column has two values, and
        otherwise squared error.
    corruption : {"auto", "mask", "gaussian", "flip"} or None, default="auto"
        The noise to be undone: set entries to their mean, add Gaussian noise, or mirror
        entries within their range. It is drawn independently for the two images.
        "auto" is Gaussian noise under squared error, and otherwise masking.
    topography : {"1d", "2d"} or None, default=None
        Start each unit on neighbouring factors of a ring or a torus, so that neighbours
        learn similar filters, which helps to read pictures of them. None is a random
        start. Factored models only.
    normalize_filters : bool, default=True
        Keep all filters at one norm, which is free to grow. Minibatch solvers only.
    tie_mappings : bool, default=False
        Decode with the encoder's mappings, as the paper's equations do.
    positive_mappings : bool, default=False
        Keep the mappings non-negative.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a learning rate that warms up and
        decays to zero along a cosine. L-BFGS and conjugate gradients use the exact
        full gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.005 for Adam, and less for SGD the wider
        the rows are. SGD's gradients are clipped.
        `partial_fit` takes a third of "auto".
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The maximum size of a minibatch. "auto" is ``n_samples // 16``, from 32 to 128.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``max(400, 40 * sqrt(n_samples))`` updates, or 500 iterations.
    max_time : float or None, default=None
        A time limit for `fit`, in seconds. The schedule is shortened to end in time.
    tol : float, "auto" or None, default="auto"
        Stop when the loss has not improved by `tol` for `n_iter_no_change` epochs. None
        runs all epochs. "auto" is 1e-4 under `early_stopping` or a full-batch solver,
        and otherwise None.
    early_stopping : bool, default=False
        Apply `tol` to the validation loss, and keep the weights of the best epoch.
    validation_fraction : float or "auto", default="auto"
        The fraction of rows that `early_stopping` holds out, unless `X_val` is given.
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
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that was used.
    resolved_params_ : dict
        The value that each "auto" took in the last call, by parameter. A clone with
        these parameters fits the same model.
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
        The loss that was used.
    input_offset_, input_scale_ : ndarray of shape (n_features,)
        The weights act on ``(X - input_offset_) * input_scale_``.
    n_iter_ : int
        The number of epochs trained so far.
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
        **BaseGatedAutoencoder._parameter_constraints,
        "n_features_x": [Interval(Integral, 1, None, closed="left"), None],
        "symmetric": ["boolean"],
        "pretrain_steps": [Interval(Integral, 0, None, closed="left")],
    }
    _structure_type = RelationalStructure
    _diagnostics = RelationalDiagnostics()

    def __init__(
        self,
        n_hidden: int = 50,
        *,
        n_features_x: int | None = None,
        n_factors: int | str | None = "auto",
        corruption_level: float | str = "auto",
        alpha: float = 1e-4,
        symmetric: bool = True,
        pretrain_steps: int = 150,
        data_kind: str = "auto",
        loss: str = "auto",
        corruption: str | None = "auto",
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
        self.data_kind = data_kind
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

    def apply_mapping(self, x: Any, h: Any) -> np.ndarray:
        """Apply to images the transformations that the mapping units `h` encode.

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
        fitted = self._fitted_model()
        x = self._check_half(x, 0)
        h = check_array(np.atleast_2d(h), dtype=result_dtype(x.dtype), input_name="h")
        shape = x.shape[0], self._n_features_out
        if h.shape[1] != shape[1] or len(h) not in (1, shape[0]):
            raise ValueError(
                f"The {shape[0]} images need one mapping each, or one for all: the "
                f"shape {shape} or {(1, shape[1])}, not {h.shape}."
            )
        x_encoder, y_encoder = (
            fitted.state.encoder[s] for s in fitted.state.structure.column_groups
        )
        h = np.broadcast_to(h, shape)
        y = fitted.map_rows(fitted.model.apply_mapping, x, h, encoder=x_encoder)
        return y_encoder.inverse_transform(y)

    def analogy(self, pairs: Any, x: Any) -> np.ndarray:
        """Apply to new images the transformations shown by example pairs.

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

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log odds that each pair is a true one, and not a random one.

        The score combines the gates, which find a relation that varies from pair to
        pair, with connections that are not gated, which find a fixed one.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The pairs.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Positive if a pair is more like the training pairs than like an x with the
            y of another pair. If only one of your pairs in 100 is true, subtract
            ``log(99)``.

        Notes
        -----
        The score is calibrated on the validation pairs, or on those that `fit` sets
        aside. True new pairs score too low if those resemble training pairs closely, as
        with augmented data, so pass a separate `X_val` then. The same may happen under
        a full-batch solver and in `partial_fit`, where the gates see all the pairs.

        After a fit on ten pairs or fewer, after Ctrl-C, and in a model that skgated 0.2
        fitted, the score is that of the gates alone. Choose its threshold yourself.

        `partial_fit` stores sums for the ungated term, of about ``24 * (d + 256) ** 2``
        bytes for halves of d columns. A half of over 1,024 columns enters that term
        only through 512 random units.
        """
        fitted, X = self._prepare(X)
        return fitted.map_rows(read_matcher(fitted).score_pairs, X)

    def pairwise_scores(self, X: Any, Y: Any) -> np.ndarray:
        """Return `decision_function` for every x with every y, without making pairs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_x, n_features_x)
            First members of pairs, as flat rows or a stack. If the model was fitted on
            a data frame, a frame's columns are matched by name.
        Y : {array-like, sparse matrix} of shape (n_y, n_features_y)
            Candidates for their partners.

        Returns
        -------
        scores : ndarray of shape (n_x, n_y)
            Log odds. ``scores.argmax(axis=1)`` is the best candidate for each x.
        """
        fitted = self._fitted_model()
        return score_all_pairs(fitted, self._check_half(X, 0), self._check_half(Y, 1))

    def _check_half(self, half: Any, side: int) -> Any:
        """Validate the x (side 0) or the y (side 1) of some pairs."""
        name, width = "xy"[side], self.n_features_x_
        columns = (range(width), range(width, self.n_features_in_))[side]
        given = column_names(half)
        if hasattr(self, "feature_names_in_") and given and isinstance(given[0], str):
            half = half[_ordered(given, self.feature_names_in_[columns].tolist(), name)]
        half = check_array(
            half,
            accept_sparse="csr",
            dtype=INPUT_DTYPES,
            allow_nd=True,
            input_name=name,
        )
        half = half.reshape(half.shape[0], -1)
        if half.shape[1] != len(columns):
            raise ValueError(
                f"{name} has {half.shape[1]} values a row, but the model was fitted "
                f"with {len(columns)}. Pass the {name} halves alone, and not whole "
                "pairs. If x and y differ in width, fit with n_features_x."
            )
        return half

    @property
    def _n_features_out(self) -> int:
        return len(self.hidden_bias_)

    def _make_recipe(self, problem: Problem, params: Params) -> AutoencoderRecipe:
        return autoencoders.relational(problem, params)

    def _make_structure(
        self, recipe: AutoencoderRecipe, shape: Shape
    ) -> RelationalStructure:
        width = self.n_features_x or named_width(self) or shape[0] // 2
        if not 0 < width < shape[0]:
            raise ValueError(
                f"A pair is one row [x | y], but n_features={shape[0]} with "
                f"n_features_x={self.n_features_x} leaves one of them no column. Join "
                "x and y with make_pairs, and set n_features_x to the width of x."
            )
        return RelationalStructure(
            **self._structure_fields(recipe, shape), n_features_x=width
        )

    def _make_model(
        self, structure: RelationalStructure, inputs: InputStats, targets: Targets
    ) -> Relational:
        x, y = (inputs[side] for side in structure.column_groups)
        gating = structure.make_gating(x, y, ("x_filters", "y_filters"))
        loss = LOSSES[structure.loss]
        return Relational(inputs, gating, (loss(x), loss(y)))

    def _make_plan(
        self,
        recipe: AutoencoderRecipe,
        model: Relational,
        data: Runner,
        streaming: bool,
    ) -> TrainingPlan:
        return replace(
            super()._make_plan(recipe, model, data, streaming),
            pretrain=partial(pretrain_planes, model=model, n_steps=self.pretrain_steps),
            make_buffers=partial(draw_references, model),
        )

    def _measure(
        self, fitted: FittedModel, seen: Runner, unseen: Runner | None, streaming: bool
    ) -> Weights:
        return fit_matcher(fitted, seen, unseen, streaming)


def _ordered(given: list[str], fitted: list[str], side: str) -> list[str]:
    """Return a half's columns in the fitted order, with or without their prefix."""
    for names in fitted, [name.removeprefix(f"{side}_") for name in fitted]:
        if set(names) == set(given):
            return names
    unknown = [name for name in given if name not in (*fitted, *names)]
    raise ValueError(
        f"The columns of {side} are not those of the fit, {names[:5]} and so on. "
        f"Unknown are {unknown[:5]}. Check that x and y are not swapped."
    )
