"""What the classifier and the regressor of flat rows share: structure and training."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, cast

from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.sparse_encoder import SparseEncoder
from .._models.gated_softmax import GatedSoftmax
from .._models.objectives import Supervised
from .._models.sparse_rows import SparseSupervised, for_sparse_rows
from .._models.sparsity import LearnedScales
from .._recipes.classifier import ClassifierRecipe
from .._training.compiled import compiled_if_possible
from .._training.fit import TrainingPlan
from .._training.optimizers import Adam
from .._training.runner import Runner
from .._training.solvers import MinibatchSolver
from .._utils.patch_grid import Shape
from .._utils.sklearn_compat import Interval
from .base import AUTO, CATEGORICAL_FEATURES, DATA_KIND, N_BINS
from .state import Structure

CONSTRAINTS: dict[str, Any] = {
    "categorical_features": CATEGORICAL_FEATURES,
    "n_hidden": [Interval(Integral, 1, None, closed="left"), AUTO],
    "alpha": [Interval(Real, 0, None, closed="left"), AUTO],
    "sparsity": [Interval(Real, 0, None, closed="left"), AUTO],
    "n_bins": N_BINS,
    "data_kind": DATA_KIND,
    "average": ["boolean", AUTO],
}


@dataclass(frozen=True, kw_only=True)
class SoftmaxStructure(Structure):
    """The network's sizes, and the distribution of its inputs."""

    visible: str

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        return InputEncoder.from_stats([stats], self.visible, self.is_table)


def flat_structure(kind: Any, recipe: ClassifierRecipe, shape: Shape) -> Any:
    """Return the structure that a recipe asks for."""
    return kind(
        data_kind=recipe.data_kind,
        sample_shape=shape,
        n_hidden=recipe.n_hidden,
        n_factors=recipe.n_factors,
        n_bins=recipe.n_bins,
        visible=recipe.visible,
    )


def refine_plan(
    plan: TrainingPlan,
    recipe: ClassifierRecipe,
    data: Runner,
    streaming: bool,
    may_be_lazy: bool,
) -> TrainingPlan:
    """Add a table's learned scales and compiled loop, or sparse rows' lazy updates."""
    if not streaming and (recipe.average or recipe.sparsity):
        plan = _with_scales_and_average(plan, recipe, data)
    elif (
        recipe.data_kind == "sparse"
        and may_be_lazy
        and _allows_lazy_updates(plan, data)
    ):
        return _on_sparse_rows(plan, data)
    if recipe.data_kind == "table" and not streaming:
        return compiled_if_possible(plan, data)
    return plan


def _with_scales_and_average(
    plan: TrainingPlan, recipe: ClassifierRecipe, data: Runner
) -> TrainingPlan:
    if not isinstance(plan.solver, MinibatchSolver):
        raise ValueError(
            "sparsity and average need minibatches, which a full-batch solver does not "
            "take. Leave them at 'auto', or use solver='adam' or 'sgd'."
        )
    plan = replace(plan, solver=replace(plan.solver, average=recipe.average))
    if recipe.sparsity == 0:
        return plan
    model, n_rows = cast(GatedSoftmax, plan.objective.model), len(data.labeled())
    scaled = LearnedScales.of(model, plan.objective, recipe.sparsity, n_rows)
    return replace(plan, objective=scaled)


def _allows_lazy_updates(plan: TrainingPlan, data: Runner) -> bool:
    """Tell whether nothing in a step needs all the columns."""
    objective = cast(Supervised, plan.objective)
    return (
        isinstance(getattr(plan.solver, "optimizer", None), Adam)
        and objective.corruption.kind in ("mask", None)
        and objective.generative_weight == 0
        and plan.pretrain is None
        and data.device is None
        and cast(InputEncoder, data.encoder).layout.is_identity
    )


def _on_sparse_rows(plan: TrainingPlan, data: Runner) -> TrainingPlan:
    encoder = SparseEncoder(cast(InputEncoder, data.encoder))
    model = for_sparse_rows(cast(GatedSoftmax, plan.objective.model))
    settings: dict[str, Any] = vars(plan.objective) | {"model": model}
    objective = SparseSupervised(**settings, background=encoder.background)
    return TrainingPlan(objective, plan.solver, model.initialize, encoder=encoder)
