"""Compiled training and prediction on compact rows, which are never expanded.

Importing a module of this package imports Numba. The array code of `_models` and
`_training` is the reference, and the tests hold the two together.
"""
