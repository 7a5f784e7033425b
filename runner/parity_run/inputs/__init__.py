"""Makes a model's input tensors from its settings, and reads and writes stored ones."""
