"""A run against an earlier one: what it read, what changed, and which passes still hold.

The saved run is the only state. Nothing is remembered anywhere else.
Importing this imports nothing, so that hashing can start before the suites are loaded.
"""
