"""The options and printing of `score`, `evals`, `repair` and `self-review`."""
