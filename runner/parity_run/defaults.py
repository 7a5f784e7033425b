"""What a run does unless it is told otherwise, for each front to offer."""

DIAGNOSIS_SECONDS = 60.0
REPRODUCERS = "parity-reproducers"
CHANGES_TO_FAIL_ON = ("lost", "drift", "slower")
