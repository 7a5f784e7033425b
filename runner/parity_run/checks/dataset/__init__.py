"""`samples` with `pass`: one verdict for a case, accumulated over all samples."""
