"""Training, for any objective. Nothing here knows an estimator."""
