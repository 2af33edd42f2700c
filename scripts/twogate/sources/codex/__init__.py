"""Codex CLI: skill runs from the session logs ("rollouts") that it writes."""
