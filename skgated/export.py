"""Export of fitted models and pipelines to ONNX.

skgated's own estimators need only the onnx package, and other steps need skl2onnx.
Importing this module registers skgated's converters if skl2onnx can be imported, so
that skl2onnx's own functions convert skgated's estimators too.
"""

from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from ._data.frames import needs_reading_by_column, text_or_numbers
from ._utils.optional import import_extra
from ._utils.pipelines import check_fitted

__all__ = ["register_converters", "to_onnx"]

_INPUT_DTYPES = "float32", "float64", "bool", "int8", "uint8", "int32", "int64"


def register_converters() -> None:
    """Teach skl2onnx to convert skgated's estimators.

    Importing `skgated.export` has done this already, if skl2onnx was installed then.
    Calling it again does no harm.

    Raises
    ------
    ImportError
        If skl2onnx cannot be imported.
    """
    import_extra("skl2onnx", extra="onnx", purpose="Registering converters")
    from ._onnx.converters import register

    register()


def to_onnx(estimator: Any, X: Any, **options: Any) -> Any:
    """Convert a fitted estimator or pipeline to an ONNX model.

    Parameters
    ----------
    estimator : estimator
        A fitted gated classifier, regressor or autoencoder, a transformer of
        `skgated.preprocessing`, or a pipeline of these and steps that skl2onnx
        converts. A classifier may be in a search, `TunedThresholdClassifierCV`,
        `FixedThresholdClassifier` or `CalibratedClassifierCV`, also nested in each
        other. The Notes list further wrappers.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, ...)
        Example input; one sample is enough. The model takes dense batches of any
        length, with this type and sample shape, under the name "X". A pandas data
        frame instead gives one input for each column, in order. Their names become
        identifiers, so ``"mean radius"`` turns into ``"mean_radius"``.
    **options
        For any model, `name` and `target_opset`: 13 or later, and 20 for text that
        holds both numbers and categories. For a classifier, also:

        - ``zipmap=True`` gives probabilities as a dict for each row, in float32, and
          ``zipmap="columns"`` as an output for each class. It is off by default here,
          and on in skl2onnx's own functions.
        - ``raw_scores=True`` gives `decision_function` in their place. With two
          classes, log odds d come as ``[-d, d]``.
        - ``nocl=True`` gives positions in `classes_` instead of labels.
        - ``output_class_labels=True`` adds `classes_` as a third output.

        For a regressor, ``return_std=False`` leaves out the second output.

        All others are passed to ``skl2onnx.to_onnx``, and so need skl2onnx.

    Returns
    -------
    model : onnx.ModelProto
        Its outputs are `predict` and `predict_proba` for a classifier, the mean and the
        standard deviation for a regressor, each as a column, and `transform` for a
        transformer. Write ``model.SerializeToString()`` to a file to ship it.

    Raises
    ------
    NotImplementedError
        If a step is a `PatchEncoder`, a `BagOfWarps` or a `GatedOutlierDetector`, or a
        wrapper whose results cannot be reproduced.
    ValueError
        If the model knows a category that only one weighted row had. Fit on
        repeated rows instead.
    sklearn.exceptions.NotFittedError
        If the estimator is not fitted.
    ImportError
        If onnx cannot be imported, or skl2onnx is needed and cannot be.

    Notes
    -----
    **Wrappers.** `VotingClassifier` works, and on arrays so do `StackingClassifier`,
    `BaggingClassifier`, `OneVsRestClassifier` and `MultiOutputRegressor`. A threshold
    or calibration inside one of these is refused. Other methods, such as
    `reconstruct`, are not exported.

    **Features.** A `GatedSoftmaxClassifier` before another step, or in a union, gives
    `transform`. To export that alone, pass ``make_pipeline(model, "passthrough")``.
    skl2onnx's own ``to_onnx`` always treats it as a classifier.

    **Precision.** skgated's steps compute in float64, because class scores are large
    and nearly equal. Outputs are float64 for float64 input, and otherwise float32.
    Labels are strings or int64, so booleans come back as 0 and 1.

    **Inputs** are not checked. NaN stands for a missing number, and ``""`` for missing
    text. A pandas column of text is fed as text, and one of a nullable type as float64.
    Other data frames give one matrix. If any column is text, the whole matrix is, with
    numbers written as ``"1.5"`` or ``"nan"``, and booleans as ``"0"`` or ``"1"``.

    **Text** is parsed for numbers as in Python. Categories match as spelled in
    training, and in these variants: lower, upper, title or sentence case, one space on
    either side, composed or decomposed Unicode, and ``"7.0"`` for ``"7"``. Others that
    Python would match, such as ``"yEs"``, count as unseen.

    **Size.** A batch is computed whole, so memory grows with its length, fastest in
    convolutional models and unfactored autoencoders. Factored models stay factored. A
    file holds at most 2 GB.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgated import GatedSoftmaxClassifier
    >>> from skgated.export import to_onnx
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GatedSoftmaxClassifier(4, max_iter=5, random_state=0).fit(X, y)
    >>> [output.name for output in to_onnx(model, X).graph.output]
    ['label', 'probabilities']
    """
    import_extra("onnx", extra="onnx", purpose="Export to ONNX")
    from ._onnx.outputs import CLASSIFIER_OPTIONS
    from ._onnx.standalone import build_model, foreign_steps

    check_fitted(estimator)
    options = {name: value for name, value in options.items() if value is not None}
    own = {name: options.pop(name) for name in CLASSIFIER_OPTIONS if name in options}
    if own and not is_classifier(estimator):
        raise ValueError(
            f"The options {list(own)} are for classifiers, and this "
            f"{type(estimator).__name__} is not one. Leave them out."
        )
    if "return_std" in options and is_regressor(estimator):
        own["return_std"] = bool(options.pop("return_std"))
    foreign = foreign_steps(estimator, is_pandas_dataframe(X))
    reasons = [type(step).__name__ for step in foreign]
    known = [*CLASSIFIER_OPTIONS, "target_opset", "name"]
    unknown = [name for name in options if name not in known]
    reasons += [f"the option {name!r}, which is not among {known}," for name in unknown]
    if not reasons:
        return build_model(estimator, _example(X), own, **options)
    import_extra("skl2onnx", extra="onnx", purpose=f"Export with {reasons[0]}")
    from ._onnx.converters import convert

    return convert(estimator, _example(X), own, options)


def _example_column(column: Any) -> np.ndarray:
    """Return one value of the type in which a pandas column is to be fed."""
    dtype = getattr(column.dtype, "categories", column).dtype
    values = column.dropna().tolist()
    if dtype.kind in "OU" and not (
        values and all(isinstance(v, Number) for v in values)
    ):
        return np.array([""], object)
    if not isinstance(dtype, np.dtype) and dtype.kind != "f":  # NaN must fit in it.
        return np.zeros(1)
    values = column.to_numpy()
    return np.zeros(1) if values.dtype.kind == "O" else values[:1]


def _example(X: Any) -> Any:
    """Return the first sample of `X`, as an array or a pandas data frame."""
    if is_pandas_dataframe(X) and all(isinstance(name, str) for name in X.columns):
        return type(X)({name: _example_column(X[name]) for name in X.columns})
    if needs_reading_by_column(X) and not isinstance(X, np.ndarray):
        X = text_or_numbers(X)
    elif sparse.issparse(X):
        X = X.tocsr()[:1].toarray()
    # Let videos of different shapes pass, so that BagOfWarps gives its own error.
    ragged = isinstance(X, list) and len({np.shape(sample) for sample in X}) > 1
    X = np.asarray(X[:1] if ragged else X)
    if X.ndim < 2 and X.dtype.kind in "biuf":
        raise ValueError(
            f"X must be a batch, but has the shape {X.shape}. For one sample, pass "
            "X[None]."
        )
    if X.dtype.kind in "fiu" and X.dtype.name not in _INPUT_DTYPES:
        raise TypeError(
            f"An exported model takes no input of type {X.dtype}. Convert X to one of "
            f"{', '.join(_INPUT_DTYPES)}."
        )
    return X[:1]


with suppress(ImportError):
    register_converters()
