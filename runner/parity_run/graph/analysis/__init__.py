"""Read-only analyses of a graph or a signature."""
