"""Formats settings as YAML, and appends them to a suite file."""
