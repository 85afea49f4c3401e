"""The mathematics, one model a file: initial weights, forward pass, loss, gradient.

Nothing here knows of scikit-learn. Weights are a dict of arrays, and inputs are in
the model's internal units. Shapes are written with n rows, d features, C classes,
K hidden units and F factors.
"""
