"""The fitted state of an estimator. No other code knows the keys that are stored.

Weights and other documented values are public attributes, such as ``filters_``, so that
a user's edits take effect. The rest is one private dict of arrays, dicts and scalars.
Its keys include the field names of the dataclasses that it holds: do not rename those.
"""

import math
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder, widest_limits
from .._data.fences import column_fences
from .._data.inputs import InputStats
from .._data.layout import ColumnLayout
from .._data.targets import Targets
from .._training.optimizers import TrainingState
from .._training.runner import LocalRunner
from .._utils.arrays import Weights
from .._utils.patch_grid import Shape
from .._utils.validation import resolve, to_python

_KEY = "_fitted_state"
_AUTO_BINS = 16
# The values with which newer parameters keep the behaviour of formats 1 and 2.
_AS_IN_FORMAT_2 = {
    "categorical_features": None,
    "n_bins": None,
    "sparsity": 0.0,
    "average": False,
    "dilation": 1,
}


class DataSummary(NamedTuple):
    """What "auto" settings may depend on. `stats` describes the numeric columns."""

    stats: ColumnStats
    n_rows: int
    has_categories: bool
    targets: Targets
    streaming: bool
    is_sparse_matrix: bool


@dataclass(frozen=True, kw_only=True)
class Structure:
    """The settings that a first fit fixes, because the weights depend on them.

    A stored model lacks any field that is added later, so the default of a new field
    must mean "as before". A field may hold "auto" until `resolve` has seen the data.
    """

    sample_shape: Shape
    n_hidden: int
    n_factors: int | None
    n_bins: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, to_python(value))

    @property
    def column_groups(self) -> tuple[slice, ...]:
        """The groups of numeric columns that are scaled separately."""
        return (slice(None),)

    def find_fences(self, rows: np.ndarray, stats: ColumnStats) -> np.ndarray:
        """Return the limits beyond which values are extreme, given a sample of rows."""
        return np.hstack(
            [column_fences(rows[:, g], stats[g]) for g in self.column_groups]
        )

    def resolve(self, data: DataSummary) -> Self:
        """Replace every "auto" with what the data suggests."""
        auto_bins = _AUTO_BINS if data.has_categories else None
        return replace(self, n_bins=resolve(self.n_bins, auto_bins))

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        """Choose the map from the numeric columns to the model's inputs."""
        return InputEncoder.from_stats([stats], "gaussian")

    def attributes(self) -> dict[str, Any]:
        """Return the public fitted attributes that report this structure."""
        return {}

    def check_resumable(self, requested: Self) -> None:
        """Refuse to continue training with parameters that imply other weights."""
        for name in (f.name for f in fields(self) if f.compare):
            value, fitted = getattr(requested, name), getattr(self, name)
            if value not in ("auto", fitted):
                name = "image_shape" if name == "sample_shape" else name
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

    `early_rows` are the first rows of a stream, while it keeps them: see
    `streaming.py`.
    """

    structure: StructureT
    targets: TargetsT
    encoder: InputEncoder
    dtype: str
    training: TrainingState
    buffers: Weights = field(default_factory=dict)
    loss_curve: list[float] = field(default_factory=list)
    validation_scores: list[float] | None = None
    early_rows: LocalRunner | None = None
    warned_of_range: bool = False

    @classmethod
    def read(
        cls,
        attributes: dict[str, Any],
        structure_type: type[StructureT],
        targets_type: type[TargetsT],
    ) -> Self:
        """Rebuild the state from an estimator's attributes, without copying weights."""
        stored = attributes[_KEY]
        weights = {name: attributes[f"{name}_"] for name in stored["weight_names"]}
        # These may be read-only, and the kernels would be compiled again for that.
        offset, scale = (
            np.array(attributes[f"input_{n}_"]) for n in ("offset", "scale")
        )
        limits, inputs = np.array(stored["limits"]), InputStats(**stored["inputs"])
        layout = ColumnLayout(**stored["layout"])
        return cls(
            structure_type(**stored["structure"]),
            targets_type.restore(attributes),
            InputEncoder(
                layout,
                offset,
                scale,
                limits,
                inputs,
                stored["fill"],
                stored["unscaled"],
            ),
            stored["dtype"],
            TrainingState(weights, **stored["training"]),
            stored["buffers"],
            attributes["loss_curve_"],
            attributes["validation_scores_"],
            stored["early_rows"] and _unpack_rows(**stored["early_rows"]),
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
            "input_offset_": self.encoder.offset,
            "input_scale_": self.encoder.scale,
            "loss_curve_": self.loss_curve,
            "validation_scores_": self.validation_scores,
            "n_iter_": len(self.loss_curve),
            _KEY: {
                "structure": asdict(self.structure),
                "inputs": asdict(self.encoder.inputs),
                "layout": asdict(self.encoder.layout),
                "limits": self.encoder.limits,
                "fill": self.encoder.fill,
                "unscaled": self.encoder.unscaled,
                "early_rows": self.early_rows and _pack_rows(self.early_rows),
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


def _pack_rows(rows: LocalRunner) -> dict[str, Any]:
    labels = [
        [column, np.array(list(texts), float), np.array(list(texts.values()), str)]
        for column, texts in rows.labels.items()
    ]
    return {"X": rows.X, "y": rows.y, "weight": rows.weight, "labels": labels}


def _unpack_rows(X: Any, y: Any, weight: np.ndarray, labels: list[Any]) -> LocalRunner:
    texts = {j: dict(zip(k.tolist(), t.tolist(), strict=True)) for j, k, t in labels}
    return LocalRunner(X, y, weight, np.arange(len(weight)), texts)


def is_fitted(attributes: dict[str, Any]) -> bool:
    """Tell whether an estimator's attributes hold a fitted state."""
    return _KEY in attributes


def remove_weights(attributes: dict[str, Any]) -> None:
    """Forget an earlier fit, whose weights may have other names than the next one's."""
    for name in attributes.pop(_KEY, {}).get("weight_names", []):
        del attributes[f"{name}_"]


def migrate(attributes: dict[str, Any], version: int) -> None:
    """Convert, in place, the attributes of an estimator stored in an older format."""
    if version > 2:
        return
    attributes.update({k: v for k, v in _AS_IN_FORMAT_2.items() if k in attributes})
    if "_state" not in attributes:
        return
    training, structure = dict(attributes.pop("_state")), attributes.pop("_structure")
    names, moments = list(training.pop("weights")), training.pop("moments")
    structure = {"sample_shape": (attributes["n_features_in_"],), **structure}
    if "image_shape" in structure:
        structure["sample_shape"] = structure.pop("image_shape")
        structure["blend_regions"] = attributes.pop("_blend", False)
        if version == 1:  # It has no padding and no gains.
            structure["padding"] = (0,) * len(structure["stride"])
            attributes["region_gains_"] = np.zeros_like(attributes["region_offsets_"])
            names.append("region_gains")
            moments = []  # Zeros among the old averages would cause huge steps.
    slots = [[], ["velocity"], ["mean", "square"]][len(moments)]
    references = attributes.pop("_references", None)
    attributes[_KEY] = {
        "structure": structure,
        "inputs": attributes.pop("_inputs"),
        "layout": asdict(ColumnLayout.identity(attributes["n_features_in_"])),
        "limits": widest_limits(attributes["n_features_in_"]),
        "fill": math.nan if "n_mean" in structure else 0.0,
        "unscaled": np.empty(0, np.int64),
        "early_rows": None,
        "warned_of_range": False,
        "dtype": attributes.pop("_dtype"),
        "weight_names": names,
        "training": training | {"slots": dict(zip(slots, moments, strict=True))},
        "buffers": {} if references is None else {"references": references},
    }
