"""Classifiers for tables at their defaults, each behind the encoding that it needs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

_NUMERIC = make_column_selector(dtype_exclude="category")
_CATEGORICAL = make_column_selector(dtype_include="category")


def boosting(X: pd.DataFrame) -> Any:
    """Return histogram boosting, which takes the table as it is."""
    return HistGradientBoostingClassifier(random_state=0)


def catboost(X: pd.DataFrame, kind: str = "Classifier") -> Any:
    """Return CatBoost, with its own handling of categories and of missing numbers."""
    model = getattr(import_module("catboost"), f"CatBoost{kind}")(
        cat_features=_CATEGORICAL(X),
        thread_count=1,
        random_seed=0,
        verbose=False,
        allow_writing_files=False,
    )
    return make_pipeline(FunctionTransformer(_name_missing_categories), model)


def realmlp(X: pd.DataFrame, kind: str = "Classifier") -> Any:
    """Return RealMLP, which handles categories but needs complete numbers."""
    make_model = getattr(import_module("pytabkit"), f"RealMLP_TD_{kind}")
    impute = make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), _NUMERIC),
        remainder="passthrough",
    ).set_output(transform="pandas")
    model = make_model(device="cpu", n_threads=1, random_state=0)
    return make_pipeline(FunctionTransformer(_name_missing_categories), impute, model)


def on_numbers(make_model: Callable[[], Any]) -> Callable[[pd.DataFrame], Any]:
    """Put one-hot codes, median imputation with flags, and a scaler before a model."""

    def make(X: pd.DataFrame) -> Any:
        impute = SimpleImputer(strategy="median", add_indicator=True)
        encode = make_column_transformer(
            (make_pipeline(impute, StandardScaler()), _NUMERIC),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), _CATEGORICAL),
        )
        return make_pipeline(encode, make_model())

    return make


def _name_missing_categories(X: pd.DataFrame) -> pd.DataFrame:
    X = X.copy()
    for name in _CATEGORICAL(X):
        X[name] = (
            X[name].astype(object).fillna("missing").astype(str).astype("category")
        )
    return X


RIVALS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "boosting": boosting,
    "CatBoost": catboost,
    "RealMLP": realmlp,
    "forest": on_numbers(lambda: RandomForestClassifier(random_state=0)),
    "MLP": on_numbers(lambda: MLPClassifier(random_state=0)),
    "logistic": on_numbers(LogisticRegression),
}
