"""Child processes, their deadlines, and one pool of them. Nothing here knows of models."""
