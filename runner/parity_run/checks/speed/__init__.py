"""`speed`: warmed timings of an engine beside the reference's, held against a budget."""
