"""The kinds of model input. A layout has their blocks in the order of `KINDS`."""

from .base import Block, Moments, Rows
from .bins import Bins
from .flags import Flags
from .lookup import Lookup
from .numbers import Numbers
from .one_hot import OneHot

KINDS: tuple[type[Block], ...] = Numbers, Bins, Flags, OneHot, Lookup

__all__ = [
    "KINDS",
    "Bins",
    "Block",
    "Flags",
    "Lookup",
    "Moments",
    "Numbers",
    "OneHot",
    "Rows",
]
