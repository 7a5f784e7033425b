"""The shell of each CI recipe, run on the real command. A folder stands for the service's store."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from building import build
from conftest import ROOT

pytestmark = pytest.mark.needs("bash")

RECIPES = ROOT / "docs/recipes"
STAND_INS = r"""
parity-run() { "$PYTHON" -m parity_run "$@"; }
gh() {
  if [ ! -d "$STORE" ]; then return 1; fi
  if [ "$1" = api ]; then if [ -d "$STORE/$BASELINE" ]; then echo 7; fi; else cp -r "$STORE/$5" "$7"; fi
}
curl() {
  address=${!#}; kept=$STORE/${address#*/generic/}
  if [ "$4" = --upload-file ]; then mkdir -p "${kept%/*}"; cp "$5" "$kept"
  elif [ ! -d "$STORE" ]; then echo 503
  elif [ -f "$kept" ]; then cp "$kept" "$7"; echo 200
  else echo 404; fi
}
"""
INSTALLING = re.compile(r"^.*(pip install|\.parity-venv|HEAD:suites|\.suites).*$", re.M)


def github(name, on_main):
    """Each job's steps, for two shards. The baseline is uploaded as the step's `if` says."""
    scripts = []
    for job in yaml.safe_load((RECIPES / name).read_text().replace("/3", "/2"))["jobs"].values():
        steps = [f"(\n{step['run']}\n)" for step in job["steps"] if "run" in step and "id" not in step]
        for step in job["steps"]:
            if "BASELINE" in step.get("with", {}).get("name", ""):
                assert step["if"] == "${{ success() && github.event_name != 'pull_request' }}"
                upload = f'mkdir -p "$STORE/$BASELINE"; cp {step["with"]["path"]} "$STORE/$BASELINE"'
                steps += [upload] if on_main else []
        script = "\n".join(steps).replace("(\npip", "(:\npip")
        if "strategy" in job:
            script = "\n".join(f"rm -rf .parity-baseline; SHARD={shard}\n{script}" for shard in (1, 2))
        scripts.append(script)
    return "\n".join(scripts)


def gitlab(name, on_main):
    return "\n".join(yaml.safe_load((RECIPES / name).read_text())["parity"]["script"])


def jenkins(name, on_main):
    """Only a green build of `main` is the one that later builds copy from."""
    text = (RECIPES / name).read_text()
    assert "projectName: 'main', selector: lastSuccessful(stable: true)" in text
    copy = 'cp -r "$STORE" .parity-baseline'
    archive = 'rm -f "$STORE"/*; cp reports/* "$STORE"' if on_main else ""
    return "\n".join([copy, text.split("'''")[1], archive])


SCRIPTS = {"github.yml": github, "github-shards.yml": github, "gitlab-ci.yml": gitlab, "Jenkinsfile": jenkins}


@pytest.fixture(params=SCRIPTS)
def build_of(request, tmp_path):
    """Runs the recipe in a fresh checkout that has these models. Gives its exit code and its cases."""
    (tmp_path / "store").mkdir()
    build(tmp_path / "dense.onnx")

    def run_recipe(branch, models, number=1):
        checkout = tmp_path / "checkout"
        shutil.rmtree(checkout, ignore_errors=True)
        (checkout / "suites").mkdir(parents=True)
        entries = [{"name": name, "path": "../../dense.onnx", "checks": "parity"} for name in models]
        (checkout / "suites/s.yaml").write_text(json.dumps({"models": entries}))
        variables = {
            "PYTHON": sys.executable,
            "STORE": str(tmp_path / "store"),
            "BASELINE": f"parity-baseline-{number}",
            "GITHUB_EVENT_NAME": "push" if branch == "main" else "pull_request",
            "CI_DEFAULT_BRANCH": "main",
            "CI_COMMIT_BRANCH": branch,
            "BRANCH_NAME": branch,
        }
        script = STAND_INS + INSTALLING.sub("", SCRIPTS[request.param](request.param, branch == "main"))
        done = subprocess.run(["bash", "-ec", script], cwd=checkout, env=os.environ | variables, timeout=240)
        saved = [*checkout.glob("reports/*.json")] or checkout.glob("shards/*.json")
        return done.returncode, [case for file in saved for case in json.loads(file.read_text())["cases"]]

    return run_recipe


def test_a_loss_stays_red_until_it_is_accepted(build_of):
    def lost(cases):
        return [case["model"] for case in cases if case.get("failed_on") == ["lost"]]

    assert build_of("main", "ab")[0] == 0

    code, cases = build_of("feature", "abc")
    assert code == 0
    assert {case["model"] for case in cases if case.get("reused")} == {"a", "b"}

    for _ in range(2):  # neither the branch's run nor the red one has become the baseline
        code, cases = build_of("main", "a")
        assert (code, lost(cases)) == (1, ["b"])
        assert not any(case.get("reused") for case in cases)

    assert build_of("main", "a", number=2)[0] == 0


def test_a_store_that_cannot_be_read_is_not_a_first_run(build_of, tmp_path):
    (tmp_path / "store").rmdir()
    assert build_of("main", "a") == (1, [])
