"""`parity-run prepare`: write the file that an engine was checked on, and check it as it will be shipped."""
