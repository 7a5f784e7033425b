"""Runs a job's model on its engines, step by step. Checks, diagnosis and `init` build on this package."""
