import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler
from sklearn.utils import estimator_checks

from skgated.preprocessing import (
    ContrastNormalizer,
    PairTransformer,
    Whitener,
    make_pairs,
)

TRANSFORMERS = [
    Whitener(),
    ContrastNormalizer(with_mean=False),
    ContrastNormalizer(),
    PairTransformer(StandardScaler()),
    PairTransformer(PCA(1, svd_solver="covariance_eigh")),
]
FRAMES = [pd.DataFrame, pl.DataFrame]

# scikit-learn's checks know nothing of pairs.
allow_odd_width = pytest.mark.filterwarnings("ignore:X has an odd number of columns")


@pytest.fixture
def halves():
    rng = np.random.default_rng(0)
    return rng.normal(size=(40, 3)), rng.normal(2, 3, size=(40, 3))


@pytest.fixture
def patches():
    return np.random.default_rng(0).integers(256, size=(800, 192), dtype=np.uint8)


@allow_odd_width
@estimator_checks.parametrize_with_checks(TRANSFORMERS)
def test_estimator_checks(estimator, check):
    check(estimator)


@allow_odd_width
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
        estimator_checks.check_param_validation,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_further_estimator_checks(transformer, check):
    check(type(transformer).__name__, transformer)


def test_make_pairs_flattens_and_joins():
    x = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    expected = np.float32([[0, 1, 2, 3, 4, 5, 20], [6, 7, 8, 9, 10, 11, 30]])
    assert_array_equal(make_pairs(x, np.float32([20, 30])), expected, strict=True)


@pytest.mark.parametrize("first", [sparse.csc_array, sparse.coo_matrix, np.asarray])
def test_make_pairs_keeps_sparse(halves, first):
    x, y = np.float32(halves)
    pairs = make_pairs(first(x), sparse.csr_array(y[:, :2]))
    assert pairs.format == "csr"
    assert_array_equal(pairs.toarray(), np.hstack([x, y[:, :2]]), strict=True)


@pytest.mark.parametrize("frame", FRAMES)
def test_make_pairs_aligns_columns(frame):
    x = frame({"b": np.float32([1, 2]), "a": np.float32([3, 4])})
    y = frame({"a": np.float32([7, 8]), "b": np.float32([5, 6])})
    pairs = make_pairs(x, y)
    assert isinstance(pairs, frame)
    assert list(pairs.columns) == ["x_b", "x_a", "y_b", "y_a"]
    expected = np.float32([[1, 3, 5, 7], [2, 4, 6, 8]])
    assert_array_equal(pairs.to_numpy(), expected, strict=True)
    assert_array_equal(make_pairs(x, y.to_numpy()), expected[:, [0, 1, 3, 2]])


def test_make_pairs_matches_rows_by_position():
    series = pd.DataFrame([1, 2, 3, 4], index=[7, 7, 8, 9])
    pairs = make_pairs(series.iloc[:-1], series.iloc[1:])
    expected = pd.DataFrame({"x_0": [1, 2, 3], "y_0": [2, 3, 4]}, index=[7, 7, 8])
    pd.testing.assert_frame_equal(pairs, expected)


@pytest.mark.parametrize("frame", FRAMES)
def test_make_pairs_of_frames_with_other_columns(frame):
    pairs = make_pairs(frame({"a": [1], "b": [2]}), frame({"c": [3], "a": [4]}))
    assert list(pairs.columns) == ["x_a", "x_b", "y_c", "y_a"]
    assert_array_equal(pairs, [[1, 2, 3, 4]])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, *FRAMES])
def test_make_pairs_unequal_lengths(container):
    with pytest.raises(ValueError, match="x has 3 samples and y has 4"):
        make_pairs(container(np.ones((3, 2))), container(np.ones((4, 2))))


def test_make_pairs_ambiguous_frames():
    repeated = pd.DataFrame([[1, 2]], columns=["a", "a"])
    with pytest.raises(ValueError, match="repeats a column name"):
        make_pairs(repeated, repeated)
    with pytest.raises(TypeError, match="pandas data frame and the other a polars"):
        make_pairs(pd.DataFrame({"a": [1]}), pl.DataFrame({"a": [1]}))


def test_pair_transformer_shares_one_fit(halves):
    x, y = halves
    pca = PCA(2, whiten=True)
    paired = PairTransformer(pca)
    result = paired.fit_transform(make_pairs(x, y))
    assert not hasattr(pca, "components_")
    pca.fit(np.vstack(halves))
    assert_allclose(result, np.hstack([pca.transform(x), pca.transform(y)]))
    assert_allclose(paired.transformer_.components_, pca.components_)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_pair_transformer_inverts(halves, output):
    X = make_pairs(*halves)
    with config_context(transform_output=output):
        paired = PairTransformer(PCA(whiten=True))
        white = paired.fit_transform(X)
        assert_allclose(paired.inverse_transform(white), X)
    with pytest.raises(ValueError, match=r"transformer_\.inverse_transform"):
        paired.inverse_transform(X[:, :3])


def test_pair_transformer_hides_a_missing_inverse():
    assert not hasattr(PairTransformer(Normalizer()), "inverse_transform")


def test_pair_transformer_keeps_sparse(halves):
    X = make_pairs(*halves)
    paired = PairTransformer(MaxAbsScaler())
    result = paired.fit_transform(sparse.csc_array(X))
    assert_allclose(result.toarray(), X / np.tile(np.abs(halves).max(axis=(0, 1)), 2))
    assert_allclose(paired.inverse_transform(result).toarray(), X)


def test_pair_transformer_passes_an_odd_column_through(halves):
    even = make_pairs(*halves)
    X = np.column_stack([even, np.arange(40)])
    with pytest.warns(UserWarning, match=r"odd number of columns \(7\)"):
        paired = PairTransformer(PCA()).fit(X)
    result = paired.transform(X)
    assert_allclose(result[:, :-1], PairTransformer(PCA()).fit_transform(even))
    assert_array_equal(result[:, -1], X[:, -1])
    assert_allclose(paired.inverse_transform(result), X)
    assert paired.get_feature_names_out()[-1] == "x6"


@pytest.mark.parametrize(
    ("transformer", "names"),
    [
        (StandardScaler(), ["x_a", "x_b", "x_c", "y_a", "y_b", "y_c"]),
        (PCA(2), ["x_pca0", "x_pca1", "y_pca0", "y_pca1"]),
    ],
)
def test_pair_transformer_names(halves, transformer, names):
    X = make_pairs(*(pd.DataFrame(half, columns=list("abc")) for half in halves))
    paired = PairTransformer(transformer).set_output(transform="pandas")
    assert list(paired.fit_transform(X).columns) == names


def test_pair_transformer_leaves_a_frozen_one_alone(halves):
    x, y = halves
    scaler = StandardScaler().fit(x)
    result = PairTransformer(FrozenEstimator(scaler)).fit_transform(make_pairs(x, y))
    assert_allclose(result[:, 3:], (y - x.mean(axis=0)) / x.std(axis=0))


def test_pair_transformer_uses_a_frozen_ones_names(halves):
    scaler = StandardScaler().fit(pd.DataFrame(halves[0], columns=list("abc")))
    paired = PairTransformer(FrozenEstimator(scaler)).fit(make_pairs(*halves))
    assert paired.get_feature_names_out()[::3].tolist() == ["x_a", "y_a"]


def test_pair_transformer_is_searchable(halves):
    x, y = halves
    name = "pairtransformer__transformer__n_components"
    pipeline = make_pipeline(PairTransformer(PCA()), Ridge())
    search = GridSearchCV(pipeline, {name: [1, 3]}, cv=2).fit(make_pairs(x, y), y - x)
    assert search.best_params_ == {name: 3}


@pytest.mark.parametrize("regularization", [0, 0.005, 2])
@pytest.mark.parametrize("order", ["C", "F"])
def test_contrast_formula(patches, regularization, order):
    train, test = patches / 2, np.array(patches, dtype=float, order=order)
    normalizer = ContrastNormalizer(regularization).fit(train)
    offset = regularization * train.var(axis=1).mean()
    assert normalizer.variance_offset_ == pytest.approx(offset)
    mean, variance = test.mean(axis=1)[:, None], test.var(axis=1)[:, None]
    expected = (test - mean) / np.sqrt(variance + offset)
    assert_allclose(normalizer.transform(test), expected, atol=1e-12)
    assert_array_equal(test, patches)


def test_contrast_ignores_units_and_brightness(patches):
    expected = ContrastNormalizer().fit_transform(patches)
    assert expected.dtype == np.float32
    for X in [patches / np.float32(255), patches + np.float32(1e6)]:
        result = ContrastNormalizer().fit_transform(X)
        assert_allclose(result, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("regularization", [0, 0.005])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, bool])
def test_contrast_of_flat_rows_is_zero(regularization, dtype):
    X = np.repeat([[0], [0.1], [1 / 3], [254.7]], 191, axis=1).astype(dtype)
    assert_array_equal(ContrastNormalizer(regularization).fit_transform(X), 0)


def test_without_the_mean_a_row_is_only_scaled():
    rows = ContrastNormalizer(0, with_mean=False).fit_transform(
        [[1, 7], [0, 0], [2, 2]]
    )
    assert_allclose(rows, [[0.2, 1.4], [0, 0], [1, 1]])


@pytest.mark.parametrize("unit", [1e-6, 1, 255])
def test_whitening_leaves_faint_directions_faint(unit):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    X = unit * (rng.normal(size=(5000, 4)) * [10, 3, 0.1, 0] @ rotation + 5)
    whitener = Whitener(0.1).fit(X)
    white, variances = whitener.transform(X), np.linalg.eigvalsh(np.cov(X.T))
    expected = variances / (variances + 0.1 * variances.mean())
    assert_allclose(np.linalg.eigvalsh(np.cov(white.T)), expected, atol=1e-3)
    assert_allclose(whitener.whitening_, whitener.whitening_.T)
    assert_allclose(whitener.inverse_transform(white), X, atol=1e-9 * unit)


def test_constant_rows_teach_only_their_mean():
    whitener = Whitener().fit(np.full((10, 3), 0.1))
    assert_allclose(whitener.transform([[0.1, 0.1, 0.2]]), [[0, 0, 0.1]], atol=1e-12)


@pytest.mark.parametrize("n_columns", [40, 41, 600])
def test_few_wide_rows_are_whitened_alike_and_stored_small(rng, n_columns):
    X, new = rng.normal(size=(2, 20, n_columns)).cumsum(axis=2)
    variances, directions = np.linalg.eigh(np.cov(X.T, bias=True))
    matrix = directions * (variances + 0.1 * variances.mean()) ** -0.5 @ directions.T
    whitener = Whitener().fit(X)
    assert_allclose(whitener.whitening_, matrix, atol=1e-9)
    assert_allclose(whitener.transform(new), (new - X.mean(axis=0)) @ matrix, atol=1e-9)
    assert_allclose(whitener.inverse_transform(whitener.transform(new)), new)
    assert len(pickle.dumps(whitener)) < 3 * X.nbytes
