# Save as .github/workflows/parity.yml. Three machines share the models, and `report` gives the verdict.
# The suites pin their engines to your lock files, as suite.yaml beside this recipe does.
name: parity
on: [push, pull_request]
permissions:
  contents: read
env:
  PARITY_RUN_SOURCE: git+https://example.com/parity-run.git@COMMIT # a git URL or a path
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PARITY_RUN_SOURCE"
      - uses: actions/cache@v4
        with:
          path: |
            models/downloads
            ~/.cache/parity-run
          key: parity-${{ matrix.shard }}-${{ runner.os }}-${{ env.pythonLocation }}-${{ hashFiles('suites/**', 'Cargo.lock', 'package-lock.json') }}
      - run: parity-run suites --strict --shard "$SHARD/3" --json "shards/$SHARD.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shards

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PARITY_RUN_SOURCE"
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - run: parity-run report shards/*.json --junit reports/junit.xml --html reports/parity.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: parity
          path: reports
