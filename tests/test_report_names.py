"""Names that look like mark-up or commands, from a model's file through a real run to every report."""

import json
import os

import junitparser
import lxml.html
import onnx
from markdown_it import MarkdownIt

from building import FAULTS, WEIGHTS, build

NAMES = ["<img src=x>", "a|b", "::error::x"]


def reported(cli, tmp_path, *options):
    """The text that a reader sees of each report, and the reports that are pages."""
    github = os.environ | {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "r.summary")}
    reports = [f"--{kind}=r.{kind}" for kind in ("junit", "json", "html", "markdown")]
    log = cli("s.yaml", "-v", *options, *reports, env=github).stdout

    def read(kind):
        return (tmp_path / f"r.{kind}").read_text("utf-8")

    markdown = MarkdownIt("commonmark").enable("table")
    pages = [lxml.html.fromstring(markdown.render(read(kind))) for kind in ("markdown", "summary")]
    pages.append(lxml.html.fromstring(read("html").encode()))
    failures = [case for suite in junitparser.JUnitXml.fromstring(read("junit").encode()) for case in suite]
    texts = [
        log,
        *(page.text_content() for page in pages),
        " ".join(f"{case.classname} {result.text}" for case in failures for result in case.result),
        " ".join(
            f"{case['id']} {case['message']} {case.get('diagnosis')}"
            for case in json.loads(read("json"))["cases"]
        ),
    ]
    assert not any(page.findall(".//img") for page in pages)
    commands = [line for line in log.splitlines() if line.lstrip().startswith("::")]
    assert commands and all(line.startswith("::error file=s.yaml,") for line in commands)
    return texts, pages


def test_a_diagnosed_nodes_name_stays_text(cli, tmp_path):
    name = " ".join(reversed(NAMES))
    model = onnx.load(FAULTS / "expand_matmul/model.onnx")
    next(node for node in model.graph.node if node.name == "n9").name = name
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx}]")
    texts, _ = reported(cli, tmp_path)
    assert [name in text for text in texts] == [True] * 6


def test_a_models_and_an_outputs_name_stay_text(cli, tmp_path):
    models = []
    for number, name in enumerate(NAMES):
        for file, weights in ((f"{number}.onnx", WEIGHTS), (f"other{number}.onnx", WEIGHTS + 1)):
            model = onnx.load(build(tmp_path / file, w=weights))
            model.graph.node[1].name = model.graph.node[1].output[0] = model.graph.output[0].name = name
            onnx.save(model, tmp_path / file)
        models.append({"name": name, "path": f"{number}.onnx", "engines": {"tract": {"path": file}}})
    (tmp_path / "s.yaml").write_text(json.dumps({"models": models}))
    texts, pages = reported(cli, tmp_path, "--no-diagnose")
    for name in NAMES:
        assert all(f"s.{name}" in text and f'output "{name}"' in text for text in texts)
        for page in pages:
            shown = page.xpath("//tbody/tr/*[1] | //*[@class='name']")
            assert f"s.{name}" in [one.text_content().strip() for one in shown]
