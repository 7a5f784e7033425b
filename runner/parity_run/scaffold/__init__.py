"""Finds the settings that make a model a meaningful test, for `init` and for a model without a suite."""
