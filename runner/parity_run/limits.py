"""How much input parity-run takes. Past a limit it refuses at once; docs/reference/limits.md lists them."""

SUITE_BYTES = 16 * 2**20
NESTING = 48
SUITE_VALUES = 2_000_000  # counted after aliases and defaults are expanded
CASES = 500_000
STEPS = 1_000_000
SAMPLES = 2_000_000
SAMPLED_SIZES = 1_000
TENSOR_BYTES = 4 * 2**30
AXES = 32  # the most that all of numpy's functions take
PAIRING_VALUES = 2_000_000_000  # compared in search of partners for `unordered` rows
PATTERN_LENGTH = 2000
PATTERN_SECONDS = 1.0
