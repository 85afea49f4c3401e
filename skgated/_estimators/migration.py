"""Bringing the attributes of a gated model that an older release stored up to date."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from .._data.blocks import Bins, Block, Flags, Numbers, OneHot
from .._data.column_stats import DISTRIBUTIONS
from .._data.column_types import ColumnType
from .._data.encoder import widest_limits
from .._data.inputs import InputStats
from .._data.layout import ColumnLayout
from .._data.levels import Levels
from .._data.spelling import digests, spell
from .._recipes.kind import DataTraits
from .state import STATE_KEY, Structure

# The values with which newer parameters keep the behaviour of formats 1 and 2.
_AS_IN_FORMAT_2 = {
    "categorical_features": None,
    "n_bins": None,
    "sparsity": 0.0,
    "average": False,
    "dilation": 1,
}


def migrate(
    attributes: dict[str, Any], version: int, structure_type: type[Structure]
) -> None:
    """Convert, in place, the attributes of an estimator stored in an older format."""
    if version < 3:
        _to_format_3(attributes, version)
    if version < 4 and STATE_KEY in attributes:
        _to_format_4(attributes, structure_type)


def _to_format_4(attributes: dict[str, Any], structure_type: type[Structure]) -> None:
    """Add the kind of data whose recipe trained the model, and its known settings."""
    stored = attributes[STATE_KEY]
    fields, inputs = dict(stored["structure"]), InputStats(**stored["inputs"])
    is_table, is_sparse = (fields.pop(key, False) for key in ("is_table", "is_sparse"))
    if is_table or inputs.columns is not None:
        kind = "table"
    else:
        kind = "sparse" if is_sparse else "pixels"
    if "patch_size" in fields:
        fields.setdefault("blend_regions", False)
        fields["init"] = "ridge" if fields.pop("ridge_start", False) else "random"
    structure = structure_type(data_kind=kind, **fields)
    traits = DataTraits(
        kind,
        n_columns=inputs.n_columns,
        n_continuous=len(stored["layout"]["numeric"]),
        is_binary=fields.get("visible") == "bernoulli",
        is_complete=inputs.columns is None,
        rare_share=0.0,
        row_norms=dict.fromkeys(DISTRIBUTIONS, inputs.row_norm),
    )
    known = {n: v for n, v in structure.as_params().items() if n in attributes}
    attributes.update(structure.attributes(), resolved_params_=known)
    kept = {k: v for k, v in stored.items() if k not in ("early_rows", "unscaled")}
    weight = stored["training"]["total_weight"]
    layout = _to_blocks(stored["layout"], attributes["input_offset_"], weight)
    attributes[STATE_KEY] = kept | {
        "structure": asdict(structure),
        "traits": asdict(traits),
        "layout": layout.to_stored(),
        "summary": None,
    }


def _to_blocks(old: dict[str, Any], means: np.ndarray, weight: float) -> ColumnLayout:
    """Convert format 3's parallel arrays. There, a key of NaN was the input "other"."""
    types = np.zeros(old["n_columns"], np.int8)
    types[old["numeric"]] = ColumnType.NUMBERS
    blocks: list[Block] = [Numbers(old["numeric"])]
    if len(old.get("binned", ())):
        blocks.append(Bins(old["binned"], old["edges"]))
    missing = {}
    if len(old.get("flagged", ())):
        first_flag = sum(len(block.sources) for block in blocks)
        missing = dict(zip(old["flagged"], means[first_flag:], strict=False))
        blocks.append(Flags(old["flagged"]))
    levels, coded = {}, old.get("coded", np.empty(0, int))
    for j in np.unique(coded).tolist():
        keys, labels = old["keys"][coded == j], old["texts"][coded == j]
        totals, is_own = (
            weight * means[len(means) - len(coded) :][coded == j],
            ~np.isnan(keys),
        )
        pairs = zip(labels[is_own].tolist(), keys[is_own].tolist(), strict=True)
        texts = [label or spell(key) for label, key in pairs]
        levels[j] = replace(
            Levels.of(texts, totals[is_own], totals[is_own]),
            are_numbers=not any(labels),
            rest=float(totals[~is_own].sum()),
            missing=float(weight * missing.get(j, 0)),
        )
        blocks.append(OneHot(j, digests(map(spell, texts)), not is_own.all()))
        types[j] = ColumnType.CATEGORIES | ColumnType.DECLARED
    return ColumnLayout(types, tuple(blocks), levels)


def _to_format_3(attributes: dict[str, Any], version: int) -> None:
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
    n_columns = attributes["n_features_in_"]
    references = attributes.pop("_references", None)
    attributes[STATE_KEY] = {
        "structure": structure,
        "inputs": attributes.pop("_inputs"),
        "layout": {"n_columns": n_columns, "numeric": np.arange(n_columns)},
        "limits": widest_limits(n_columns),
        "fill": math.nan if "n_mean" in structure else 0.0,
        "warned_of_range": False,
        "dtype": attributes.pop("_dtype"),
        "weight_names": names,
        "training": training | {"slots": dict(zip(slots, moments, strict=True))},
        "buffers": {} if references is None else {"references": references},
    }
