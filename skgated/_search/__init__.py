"""Cross-validation that races candidate settings, and blends the best of them."""
