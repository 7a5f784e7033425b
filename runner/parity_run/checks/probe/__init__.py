"""`probe`: runs an engine on other inputs than the usual one, among those that the suite leaves open.

`openings` finds what is open, `sizes` and `values` propose probes, and `search` tries them. A probe is
nothing but changed `dims` and `inputs`, so whatever runs a parity case can run one.
"""
