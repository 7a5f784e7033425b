"""The ways in which a request reaches an engine. `sessions/driver/` has the one for external programs."""
