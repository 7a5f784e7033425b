"""Find the nodes on which an engine fails or disagrees with the reference, and assign the blame."""
