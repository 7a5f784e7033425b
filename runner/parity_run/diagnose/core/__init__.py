"""Shared parts of every search: the failing case, the subgraph runner, the findings and their formatter."""
