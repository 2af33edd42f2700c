"""The fleet views, `analytics` and `review`, and the selector that chooses a view."""
