"""The healing loop: score, evals, repair and self-review."""
