"""Runs candidate settings on the engines, in a worker, and selects those that work."""
