"""The fitted state of an estimator. No other code knows the keys that are stored.

Weights and other documented values are public attributes, such as ``filters_``, so that
a user's edits take effect. The rest is one private dict of arrays, dicts and scalars.
Its keys include the field names of the dataclasses that it holds: do not rename those.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.fences import WIDE_MARGIN
from .._data.inputs import InputStats
from .._data.layout import ColumnLayout
from .._data.summary import Summary
from .._data.survey import Survey
from .._data.targets import Targets
from .._recipes.kind import DataTraits
from .._training.optimizers import TrainingState
from .._utils.arrays import Weights
from .._utils.patch_grid import Shape
from .._utils.validation import to_python

STATE_KEY = "_fitted_state"


@dataclass(frozen=True, kw_only=True)
class Structure:
    """The settings that a first fit fixes, because the weights depend on them.

    A stored model lacks any field that is added later, so the default of a new field
    must mean "as before".
    """

    data_kind: str
    sample_shape: Shape
    n_hidden: int
    n_factors: int | None
    n_bins: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, to_python(value))

    @property
    def is_table(self) -> bool:
        """Whether the columns have separate meanings."""
        return self.data_kind == "table"

    @property
    def margin(self) -> float:
        """How many ranges beyond its training values an input is clipped.

        Pixels and word counts are bounded, so a value far beyond those tells no more.
        """
        return WIDE_MARGIN if self.is_table else 1

    @property
    def column_groups(self) -> tuple[slice, ...]:
        """The groups of numeric columns that are scaled separately."""
        return (slice(None),)

    def shared_fences(self, survey: Survey) -> np.ndarray | None:
        """Return fences to use in place of each column's own, if there are any."""
        return None

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        """Choose the map from the numeric columns to the model's inputs."""
        return InputEncoder.from_stats([stats], "gaussian", self.is_table)

    def attributes(self) -> dict[str, Any]:
        """Return the public fitted attributes that report this structure."""
        return {"data_kind_": self.data_kind}

    def as_params(self) -> dict[str, Any]:
        """Return the fields, under the names of the parameters that set them."""
        params = dict(vars(self))
        return params | {"image_shape": params.pop("sample_shape")}

    def check_resumable(self, requested: Self) -> None:
        """Refuse to continue training with parameters that imply other weights."""
        for name, value in requested.as_params().items():
            if value != (fitted := self.as_params()[name]):
                raise ValueError(
                    f"Training cannot continue with {name}={value!r}, because the "
                    f"model was fitted with {name}={fitted!r}. Set it back, or call "
                    "fit with warm_start=False to start again."
                )


StructureT = TypeVar("StructureT", bound=Structure)
TargetsT = TypeVar("TargetsT", bound=Targets)


@dataclass(frozen=True)
class FittedState(Generic[StructureT, TargetsT]):
    """Everything that a fit has learned. `dtype` is that of the stored weights.

    A model that `partial_fit` has trained has a `summary` of its rows.
    """

    structure: StructureT
    traits: DataTraits
    resolved_params: dict[str, Any]
    targets: TargetsT
    encoder: InputEncoder
    dtype: str
    training: TrainingState
    buffers: Weights = field(default_factory=dict)
    loss_curve: list[float] = field(default_factory=list)
    validation_scores: list[float] | None = None
    summary: Summary | None = None
    warned_of_range: bool = False

    @classmethod
    def read(
        cls,
        attributes: dict[str, Any],
        structure_type: type[StructureT],
        targets_type: type[TargetsT],
    ) -> Self:
        """Rebuild the state from an estimator's attributes, without copying weights."""
        stored = attributes[STATE_KEY]
        weights = {name: attributes[f"{name}_"] for name in stored["weight_names"]}
        # These may be read-only, and the kernels would be compiled again for that.
        offset, scale = (
            np.array(attributes[f"input_{n}_"]) for n in ("offset", "scale")
        )
        limits, inputs = np.array(stored["limits"]), InputStats(**stored["inputs"])
        layout = ColumnLayout.from_stored(**stored["layout"])
        return cls(
            structure_type(**stored["structure"]),
            DataTraits(**stored["traits"]),
            attributes["resolved_params_"],
            targets_type.restore(attributes),
            InputEncoder(
                layout,
                offset,
                scale,
                limits,
                inputs,
                stored["fill"],
            ),
            stored["dtype"],
            TrainingState(weights, **stored["training"]),
            stored["buffers"],
            attributes["loss_curve_"],
            attributes["validation_scores_"],
            stored["summary"] and Summary.from_stored(**stored["summary"]),
            stored["warned_of_range"],
        )

    def attributes(self) -> dict[str, Any]:
        """Return the attributes that an estimator with this state has."""
        training = vars(self.training).copy()
        weights = training.pop("weights")
        return {
            **{f"{name}_": value for name, value in weights.items()},
            **self.structure.attributes(),
            **self.targets.attributes(),
            "resolved_params_": self.resolved_params,
            "input_offset_": self.encoder.offset.copy(),
            "input_scale_": self.encoder.scale.copy(),
            "loss_curve_": self.loss_curve,
            "validation_scores_": self.validation_scores,
            "n_iter_": len(self.loss_curve),
            STATE_KEY: {
                "structure": asdict(self.structure),
                "traits": asdict(self.traits),
                "inputs": asdict(self.encoder.inputs),
                "layout": self.encoder.layout.to_stored(),
                "limits": self.encoder.limits,
                "fill": self.encoder.fill,
                "summary": self.summary and asdict(self.summary),
                "warned_of_range": self.warned_of_range,
                "dtype": self.dtype,
                "weight_names": list(weights),
                "training": training,
                "buffers": self.buffers,
            },
        }

    def extend(
        self, training: TrainingState, losses: list[float], scores: list[float] | None
    ) -> Self:
        """Return the state after further epochs. Unvalidated epochs score NaN."""
        if scores is not None or self.validation_scores is not None:
            before = self.validation_scores or [math.nan] * len(self.loss_curve)
            scores = before + (scores or [math.nan] * len(losses))
        losses = self.loss_curve + losses
        return replace(
            self, training=training, loss_curve=losses, validation_scores=scores
        )


def is_fitted(attributes: dict[str, Any]) -> bool:
    """Tell whether an estimator's attributes hold a fitted state."""
    return STATE_KEY in attributes


def remove_weights(attributes: dict[str, Any]) -> None:
    """Forget an earlier fit, whose weights may have other names than the next one's."""
    for name in attributes.pop(STATE_KEY, {}).get("weight_names", []):
        del attributes[f"{name}_"]
