"""The recipes that keep downloads without a key on every suite."""

import subprocess

import pytest

from conftest import ROOT


@pytest.mark.needs("bash", "git")
@pytest.mark.parametrize("recipe", ["Jenkinsfile", "gitlab-ci.yml"])
def test_downloads_are_kept_until_a_suite_changes(tmp_path, recipe):
    lines = [line.lstrip(" -") for line in (ROOT / "docs/recipes" / recipe).read_text().splitlines()]
    script = "\n".join(line for line in lines if "suites=" in line or ".suites" in line)

    def build_after(change):
        commit = (
            "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty --no-gpg-sign -m change"
        )
        subprocess.run(
            ["bash", "-ec", f"{change}; git add suites; {commit}\n{script}"], cwd=tmp_path, check=True
        )
        return (tmp_path / "models/downloads/m.onnx").exists()

    build_after("git init -q; mkdir suites; echo one > suites/any.yaml")
    assert build_after("touch models/downloads/m.onnx")
    assert not build_after("echo two > suites/any.yaml")
