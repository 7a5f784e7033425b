# Save as .gitlab-ci.yml, or add the job to yours. Under Build > Pipeline schedules, run the default branch every night.
# The suites pin their engines to your lock files, as suite.yaml beside this recipe does.
parity:
  image: python:3.14
  variables:
    PARITY_RUN_SOURCE: git+https://example.com/parity-run.git@COMMIT # a git URL or a path
    PARITY_RUN_CACHE: $CI_PROJECT_DIR/.cache/parity-run # GitLab caches only what is inside the project
    BASELINE: parity-baseline-1 # raise the number to accept what was lost or has drifted
  cache:
    key:
      files: [suites/shipped.yaml, Cargo.lock] # the suite that names your sources, and the lock that it pins
    paths: [models/downloads, .cache/parity-run]
    when: always
  script:
    # A change to any suite drops the downloads, which could be those of an earlier `source`.
    - suites=$(git rev-parse HEAD:suites)
    - grep -qsx "$suites" models/downloads/.suites || git clean -qfdx -- models/downloads
    - mkdir -p models/downloads && echo "$suites" > models/downloads/.suites
    - pip install "$PARITY_RUN_SOURCE"
    # The baseline lies in the package registry, since a cache may vanish.
    - |
      stored="$CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/$BASELINE/latest/results.json"
      status=$(curl -sSL --header "JOB-TOKEN: $CI_JOB_TOKEN" -w '%{http_code}' -o .parity-baseline.json "$stored")
      if [ "$status" = 200 ]; then
        set -- --baseline .parity-baseline.json --fail-on lost,drift
        if [ "$CI_COMMIT_BRANCH" != "$CI_DEFAULT_BRANCH" ]; then set -- "$@" --changed; fi
      elif [ "$status" = 404 ]; then
        echo "There is no $BASELINE yet, so this run is held against nothing."
      else
        echo "$BASELINE cannot be read: HTTP $status"
        exit 1
      fi
    - parity-run suites --strict "$@" --json reports/results.json --junit reports/junit.xml --html reports/parity.html
    # A red run does not get this far.
    - |
      if [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        curl -fsS --header "JOB-TOKEN: $CI_JOB_TOKEN" --upload-file reports/results.json "$stored"
      fi
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/junit.xml
