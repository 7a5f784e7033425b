"""Proposes settings from a model's signature and graph, without running an engine."""
