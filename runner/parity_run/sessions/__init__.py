"""Opens models on engines, so that an abort or a hang is charged to one load or run."""
