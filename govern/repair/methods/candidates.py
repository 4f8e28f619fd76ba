"""The models that retraining tries, simplest first. Each is a whole pipeline, so all it learns is from its own rows."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline as Resampling
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter

RARE = 0.2
"""Remedies for imbalance are tried when the rarest class has less than this share."""


@dataclass(frozen=True)
class Candidate:
    family: str
    """Its name under `repair.candidates`."""
    name: str
    model: Callable[[], Any]
    sampler: Callable[[], Any] | None = None
    for_imbalance: bool = False
    binned: bool = False
    most_rows: int | None = None
    """For the few whose cost grows too fast; they get the latest rows."""
    own_history: bool = False
    """Whether each length of history is tried for it. The others take the one that suited the last that did."""


def _logistic(strength: float, **more: Any) -> LogisticRegression:
    # scikit-learn 1.10 replaced C with its inverse, alpha.
    penalty = (
        {"alpha": strength} if "alpha" in inspect.signature(LogisticRegression).parameters else {"C": 1 / strength}
    )
    return LogisticRegression(**penalty, **{"max_iter": 300, "random_state": 0} | more)


def _ridge() -> LogisticRegression:
    return _logistic(10)


def _boosting() -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=250,
        max_leaf_nodes=15,
        min_samples_leaf=40,
        l2_regularization=5,
        early_stopping=True,
        random_state=0,
    )


CANDIDATES = (
    Candidate("logistic", "ridge logistic regression", _ridge, own_history=True),
    Candidate(
        "logistic",
        "lasso logistic regression",
        lambda: _logistic(5, l1_ratio=1, solver="saga", tol=3e-3, max_iter=50),
        most_rows=50_000,
    ),
    Candidate(
        "logistic",
        "logistic regression with class weights",
        lambda: _logistic(10, class_weight="balanced"),
        for_imbalance=True,
    ),
    Candidate(
        "logistic", "logistic regression on undersampled rows", _ridge, lambda: RandomUnderSampler(random_state=0), True
    ),
    Candidate(
        "logistic",
        "logistic regression on oversampled rows",
        _ridge,
        lambda: RandomOverSampler(random_state=0),
        True,
        most_rows=100_000,
    ),
    Candidate(
        "logistic", "logistic regression with SMOTE", _ridge, lambda: SMOTE(random_state=0), True, most_rows=50_000
    ),
    Candidate(
        "lda", "linear discriminant analysis", lambda: LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    ),
    Candidate("naive_bayes", "Gaussian naive Bayes", lambda: GaussianNB(var_smoothing=0.01)),
    Candidate("naive_bayes", "Bernoulli naive Bayes", BernoulliNB, binned=True),
    Candidate("naive_bayes", "multinomial naive Bayes", MultinomialNB, binned=True),
    Candidate(
        "qda", "quadratic discriminant analysis", lambda: QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.2)
    ),
    Candidate("knn", "k-nearest neighbours", lambda: KNeighborsClassifier(50), most_rows=20_000),
    Candidate("boosting", "gradient boosting", _boosting, own_history=True),
)


def pipeline(candidate: Candidate, inputs: pd.DataFrame) -> Any:
    numbers = [
        name
        for name, kind in inputs.dtypes.items()
        if pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_bool_dtype(kind)
    ]
    scale = KBinsDiscretizer(8, encode="onehot-dense", random_state=0) if candidate.binned else StandardScaler()
    fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    categories = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=30, min_frequency=10, sparse_output=False
    )
    prepare = ColumnTransformer(
        [
            ("numbers", make_pipeline(fill, scale), numbers),
            ("categories", categories, [name for name in inputs if name not in numbers]),
        ],
        verbose_feature_names_out=False,
    )
    if candidate.sampler:
        return Resampling([("prepare", prepare), ("resample", candidate.sampler()), ("model", candidate.model())])
    return Pipeline([("prepare", prepare), ("model", candidate.model())])


def fit(estimator: Any, inputs: Any, outcome: np.ndarray, weight: np.ndarray | None) -> Any:
    """A fitted clone. Where it takes no weights, rows are drawn in proportion to them."""
    estimator, options = clone(estimator), {}
    name, last = estimator.steps[-1] if isinstance(estimator, Pipeline) else (None, estimator)
    if weight is not None and has_fit_parameter(last, "sample_weight") and not isinstance(estimator, Resampling):
        options = {f"{name}__sample_weight" if name else "sample_weight": weight / weight.mean()}
    elif weight is not None:
        drawn = np.sort(np.random.default_rng(0).choice(len(weight), len(weight), p=weight / weight.sum()))
        inputs, outcome = inputs.iloc[drawn] if hasattr(inputs, "iloc") else inputs[drawn], outcome[drawn]
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(inputs, outcome, **options)
    # A sampler acts only in fitting. Without it the model needs no imbalanced-learn, and SMOTE's stored rows are gone.
    if isinstance(estimator, Resampling):
        return Pipeline([step for step in estimator.steps if not hasattr(step[1], "fit_resample")])
    return estimator


def stores_rows(estimator: Any) -> bool:
    last = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator
    return hasattr(last, "n_samples_fit_") or hasattr(last, "support_vectors_")
