# Save as .github/workflows/parity.yml.
# The suites pin their engines to your lock files, as suite.yaml beside this recipe does.
name: parity
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
permissions:
  actions: read
  contents: read
env:
  PARITY_RUN_SOURCE: git+https://example.com/parity-run.git@COMMIT # a git URL or a path
  BASELINE: parity-baseline-1 # raise the number to accept what was lost or has drifted
jobs:
  parity:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: pip install "$PARITY_RUN_SOURCE"
      - id: cache
        uses: actions/cache/restore@v6
        with:
          path: |
            models/downloads
            ~/.cache/parity-run
          key: parity-${{ runner.os }}-${{ env.pythonLocation }}-${{ hashFiles('suites/**', 'Cargo.lock', 'package-lock.json') }}
      - id: fetch
        run: parity-run fetch suites
      - name: Get the last green run of main
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=$BASELINE&per_page=100" --jq '
            .artifacts
            | map(select(.workflow_run | .head_branch == "main" and .head_repository_id == .repository_id))
            | max_by(.created_at) | .workflow_run.id // empty')
          if [ -n "$run" ]; then gh run download "$run" --name "$BASELINE" --dir .parity-baseline; fi
      - name: Run the suites
        run: |
          if [ -f .parity-baseline/results.json ]; then
            set -- --baseline .parity-baseline/results.json --fail-on lost,drift
            if [ "$GITHUB_EVENT_NAME" = pull_request ]; then set -- "$@" --changed; fi
          else
            echo "::warning::There is no $BASELINE yet, so this run is held against nothing."
          fi
          parity-run suites --strict "$@" --json reports/results.json --junit reports/junit.xml --html reports/parity.html
      - name: Make a green run of main the baseline
        if: ${{ success() && github.event_name != 'pull_request' }}
        uses: actions/upload-artifact@v7
        with:
          name: ${{ env.BASELINE }}
          path: reports/results.json
          overwrite: true
      # A plain actions/cache would save nothing after a red run.
      - if: ${{ !cancelled() && steps.fetch.outcome == 'success' && steps.cache.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v6
        with:
          path: |
            models/downloads
            ~/.cache/parity-run
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: parity
          path: reports
