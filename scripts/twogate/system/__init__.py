"""Guarded access to files, HTTP, git and secrets, shared by the layers above."""
