"""Logs, spans and unwatched metrics, read during trouble to find its mechanism."""
