"""The base classes and the mechanisms that several checks share."""
