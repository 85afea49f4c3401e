"""The mathematics: networks, losses, and the objectives that join them.

Nothing here knows of estimators. Weights are a dict of arrays, and inputs are already
encoded. Shapes are written with n rows, d inputs, C classes, K hidden units, F factors.
"""
