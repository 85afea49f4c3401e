"""What the two gated softmax classifiers share."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from .._data.targets import ClassTargets, labels_of
from .._models.consistency import FOR_IMAGES, Consistency
from .._models.gated_softmax import GatedSoftmax
from .._models.heads import Softmax
from .._models.objectives import Supervised
from .._recipes.classifier import ClassifierRecipe
from .._training.fit import TrainingPlan
from .._training.pretraining import pretrain_generatively
from .._training.runner import Runner
from .._utils.arrays import Constant
from .._utils.sklearn_compat import Interval, StrOptions
from .base import AUTO, BaseGatedEstimator, has_minibatch_solver
from .class_explanations import ClassExplanationMixin, target_positions
from .diagnostics import ClassifierDiagnostics, warn_if_minus_one_marks_rows
from .explanation import feature_importances
from .flat_rows import SoftmaxStructure
from .probabilities import LogProbaClassifierMixin, round_certain

# The backward pass may skip a row's class if |one-hot label - probability| < 1e-4.
# Only minibatch solvers with compiled kernels do so.
SKIP_BELOW = 1e-4


@dataclass(frozen=True, kw_only=True)
class ClassifierStructure(SoftmaxStructure):
    """The structure of a network whose inputs have a generative model."""

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"visible_": self.visible}


StructureT = TypeVar("StructureT", bound=ClassifierStructure)
RecipeT = TypeVar("RecipeT", bound=ClassifierRecipe)


class BaseGatedClassifier(
    ClassExplanationMixin,
    LogProbaClassifierMixin,
    BaseGatedEstimator[RecipeT, StructureT, ClassTargets, GatedSoftmax],
):
    """Fitting and predicting, for a model whose hidden units sum out exactly."""

    _parameter_constraints: dict[str, Any] = {
        **BaseGatedEstimator._parameter_constraints,
        "pretrain_steps": [Interval(Integral, 0, None, closed="left"), AUTO],
        "generative_weight": [Interval(Real, 0, None, closed="left")],
        "visible": [StrOptions({"auto", "bernoulli", "gaussian"})],
        "unlabeled": [Integral, str, None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _targets_type = ClassTargets
    _diagnostics = ClassifierDiagnostics()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Pre-train the model, then train it to classify.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, in any units.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Validation rows. They fill `validation_scores_`, and `early_stopping` uses
            them instead of holding out a part of `X`.
        y_val : array-like of shape (n_val,), default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        return self._fit(
            X,
            y,
            sample_weight,
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
        )

    @available_if(has_minibatch_solver)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass over the rows, in minibatches, at a constant learning rate.

        The rate warms up over the first 50 updates. The inputs and their scales follow
        the rows, so the filters may change shape between calls. There is no
        pre-training or early stopping, and `generative_weight` is not annealed.
        A convolutional model with ``init="ridge"`` is instead updated by ridge
        regression.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels, which need not cover every class.
        classes : array-like of shape (n_classes,), default=None
            All labels that will ever be seen. Required in the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated classifier.

        Notes
        -----
        A new input is added as soon as a category has enough rows, or a column has its
        first value or its first missing one. Scales and bins are chosen again whenever
        the number of rows has grown by a quarter. The weights are then converted to the
        new inputs. That is approximate for bins that move, and for a column whose scale
        widens, by over four times if it has no bins.

        A column's type comes from the first batch in which it has a value. Numeric text
        is always categorical too, since its values may repeat later. A column of
        categories also becomes numeric if later rows show that it mostly holds numbers.
        For each column, the model keeps its statistics, up to 128 quantiles, the
        100,000 commonest categories, and hashes of the last 20,000 values seen once.

        Until it has seen 30 rows, the model may revise the kind of data and other
        "auto" settings, and then starts again from new weights. When it continues from
        `fit`, it warns once if the new rows are about ten times larger or smaller.

        The loss of `unlabeled` rows is not ramped up, and their class shares are not
        adjusted.
        """
        return self._fit(X, y, sample_weight, streaming=True, classes=classes)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        return round_certain(self._outputs(X))

    def hidden_proba(self, X: Any, target: Any = None) -> np.ndarray:
        """Return the probability that each hidden unit is on, given a row and a class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : label or array-like of shape (n_samples,), default=None
            One class for all rows, or one per row. By default, the predicted class.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_hidden)
            p(h_k = 1 | x, target). A convolutional model has `n_hidden` columns for
            each patch position in turn.
        """
        fitted, X = self._prepare(X)
        return fitted.map_rows(
            fitted.model.hidden_proba, X, target_positions([(1.0, fitted)], X, target)
        )

    def input_gradient(self, X: Any, target: Any = None) -> np.ndarray:
        """Return the exact gradient of a class's log probability at each row.

        It is the coefficient vector of the linear model that applies near that row. It
        fades to zero on rows that the model is sure of.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : label or array-like of shape (n_samples,), default=None
            One class for all rows, or one per row. By default, the predicted class.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features)
            d log p(target | x) / dx, in the units of `X`. It is zero for a category,
            and for a value that is missing or clipped.
        """
        fitted, X = self._prepare(X)
        targets = target_positions([(1.0, fitted)], X, target)
        chain = fitted.state.encoder.chain_gradient
        return fitted.map_rows(fitted.model.input_gradient, X, targets, finish=chain)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the typical size of `feature_contributions`."""
        return feature_importances(self._fitted_model())

    def weight_tensor(self) -> np.ndarray:
        """Return the three-way weights, multiplied out if the model is factored.

        Returns
        -------
        tensor : ndarray of shape (n_classes, n_hidden, n_features)
            It acts on scaled inputs, ``(X - input_offset_) * input_scale_``. In a
            convolutional model, the last axis is a patch, with its channels last, and
            the gains by region are not included. With bins, categories or missing
            values, the last axis follows `input_names_`.
        """
        fitted = self._fitted_model()
        tensor = fitted.model.layer.tensor
        remedy = "Work with filters_, class_factors_ and hidden_factors_ instead."
        fitted.check_tensor_fits(tensor.shape, remedy)
        return tensor.expand(fitted.weights())

    def _make_targets(
        self, data: Runner, fitted: ClassTargets | None, streaming: bool, classes: Any
    ) -> ClassTargets:
        if streaming and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all labels at once, so partial_fit "
                "cannot use it. Pass a dict, made with "
                "sklearn.utils.class_weight.compute_class_weight."
            )
        if streaming and fitted is None and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        labels, totals = data.label_totals(self.unlabeled)
        if self.unlabeled is None:
            warn_if_minus_one_marks_rows(labels, totals)
        elif len(labels) == 0 and not streaming:
            raise ValueError(
                f"Every label is {self.unlabeled!r}, which marks a row as unlabeled. "
                "Label some rows of each class."
            )
        if classes is not None:
            classes = labels_of(np.asarray(classes), self.unlabeled)
        targets = fitted or ClassTargets.from_labels(
            labels if classes is None else classes
        )
        if classes is not None and not np.array_equal(
            unique_labels(classes), targets.classes
        ):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, "
                f"{targets.classes!r}. Leave it out, or call fit to start again."
            )
        targets = replace(targets, unlabeled=self.unlabeled)
        if self.class_weight == "balanced":
            return targets.balanced(labels, totals)
        return targets.weighted(self.class_weight or {})

    def _make_head(self, targets: ClassTargets) -> Softmax:
        return Softmax(targets.n_classes)

    def _classification_plan(
        self,
        recipe: ClassifierRecipe,
        objective: Supervised,
        data: Runner,
        streaming: bool,
        consistency: Consistency = FOR_IMAGES,
    ) -> TrainingPlan:
        """Add the unlabelled and generative loss terms, and the pre-training."""
        if len(data.labeled()) < len(data):
            self._check_solver_takes_unlabeled()
            if not streaming:
                totals = data.class_totals(objective.model.n_classes)
                shares = Constant(totals / totals.sum())
                consistency = replace(consistency, shares=shares)
            objective = replace(objective, consistency=consistency)
            data = data.with_labels_repeated()  # An epoch includes the repeats.
        if self.generative_weight > 0 and self._is_full_batch:
            raise ValueError(
                "generative_weight > 0 adds a sampled gradient, which the line search "
                f"of solver={self.solver!r} cannot use. Set generative_weight=0, or "
                "use solver='adam' or 'sgd'."
            )
        if not self._is_full_batch:
            objective = replace(
                objective,
                generative_weight=self.generative_weight,
                skip_below=SKIP_BELOW,
            )
        pretrain = partial(
            pretrain_generatively,
            model=objective.model,
            n_steps=recipe.pretrain_steps,
            alpha=recipe.alpha,
            batch_size=recipe.batch_size,
        )
        return TrainingPlan(
            objective,
            self._solver(recipe, data, streaming),
            objective.model.initialize,
            pretrain if recipe.pretrain_steps else None,
        )

    def _check_solver_takes_unlabeled(self) -> None:
        if self._is_full_batch:
            raise ValueError(
                "The targets of unlabeled rows move during training, which the line "
                f"search of solver={self.solver!r} cannot follow. Use solver='adam' or "
                "'sgd', or pass the labelled rows alone."
            )

    @property
    def _unlabeled(self) -> Any:
        return self.unlabeled
