"""One training loop for every model: batches, solvers, stopping and progress."""
