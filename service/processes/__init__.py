"""Supervised child processes: the workers and the inference server."""
