"""Check the manual: its generated files, links, example suites and quoted output."""

import json
import re
import runpy
import shlex
import shutil
import subprocess

import jsonschema
import numpy as np
import pytest
import soundfile
import yaml

from building import WEIGHTS, build, decoder, fault_entry, stacked_convolutions
from conftest import ROOT
from parity_run.engines import Runtime, Session, runtime_names
from parity_run.suite import load_suites

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs/README.md"
TUTORIAL = ROOT / "docs/getting-started/tutorial.md"
# The pages whose example suites run on the models of the `guide_files` fixture.
RUNNABLE_PAGES = [
    "docs/guides/add-a-model.md",
    "docs/guides/check-a-stateful-model.md",
    "docs/guides/check-one-engine.md",
    "docs/guides/compare-two-files.md",
    "docs/guides/expect-a-failure.md",
    "docs/guides/set-tolerances.md",
    "docs/guides/share-settings.md",
    "docs/guides/test-another-version.md",
    "docs/guides/use-golden-files.md",
    "docs/guides/work-around-an-engine-bug.md",
    "docs/reference/runtimes.md",
]
EXAMPLES = {
    f"{page.relative_to(ROOT).as_posix()}-{number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"^```yaml\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}
SHIPPED = sorted((ROOT / "suites").rglob("*.yaml"))
POLICY = next(text for text in EXAMPLES.values() if text.startswith("# policy.yaml"))


def validator(name):
    return jsonschema.Draft202012Validator(json.loads((ROOT / f"schemas/{name}.schema.json").read_text()))


def as_editors_read(text):
    """YAML 1.2, in which 1e-3 is a number."""
    return yaml.safe_load(re.sub(r"(?<![\w.])(\d+)e-", r"\1.0e-", text))


def test_the_schemas_and_the_reference_are_current():
    generated = runpy.run_path(str(ROOT / "docs/generate.py"))["generate_files"]()
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert not stale, "run python docs/generate.py"


@pytest.mark.parametrize("name", [*EXAMPLES, *SHIPPED], ids=lambda name: getattr(name, "name", name))
def test_a_shown_suite_is_valid(tmp_path, name):
    text = EXAMPLES.get(name) or name.read_text()
    validator("suite").validate(as_editors_read(text))
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "s.yaml").write_text(text, "utf-8")
    assert load_suites([tmp_path / "s.yaml"])


def test_each_expected_failure_of_the_shipped_suites_is_limited_to_versions():
    models = [model for suite in SHIPPED for model in yaml.safe_load(suite.read_text())["models"]]
    engines = [engine for model in models for engine in model.get("engines", {}).values() if engine]
    expectations = [engine["expect"] for engine in engines if "expect" in engine]
    assert expectations
    assert all(expectation["when"]["version"] for expectation in expectations)


@pytest.mark.parametrize("wrong", ["{path: m, tolerance: {atol: 1}}", "{name: m}", "{path: m, timeout: -1}"])
def test_the_schema_refuses_a_wrong_suite(wrong):
    assert not validator("suite").is_valid({"models": [yaml.safe_load(wrong)]})


def test_the_results_of_a_run_fit_their_schema(tmp_path, cli):
    (tmp_path / "s.yaml").write_text("models:\n" + fault_entry("lstm_reverse") + "- path: missing.onnx")
    cli("s.yaml", "--json", "r.json")
    record = json.loads((tmp_path / "r.json").read_text())
    validator("results").validate(record)
    record["cases"][0]["outcome"] = "fine"
    assert not validator("results").is_valid(record)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_index_links_to_every_page():
    targets = re.findall(r"\]\(([^)#]+)", INDEX.read_text("utf-8"))
    assert {INDEX.parent / target for target in targets} == set(PAGES) - {INDEX, ROOT / "README.md"}


def test_every_runnable_page_has_an_example():
    assert set(RUNNABLE_PAGES) <= {name.rpartition("-")[0] for name in EXAMPLES}


def compile_output_pattern(lines):
    """Return a regular expression for quoted output, in which a line `...` matches any number of lines.

    Measured values, durations and the hash of a reproducer depend on the machine, so any value matches.
    """
    variable_text = r"(?<=got )[-.\d]+|(?<=expected )[-.\d]+|\d\.\de[-+]\d+|[.\d]+(?= s$)|(?<=-)[0-9a-f]{6}$"
    patterns = [
        r"(?:.*\n)*" if line == "..." else r"\S+".join(map(re.escape, re.split(variable_text, line))) + r"\n"
        for line in lines
    ]
    return re.compile("".join(patterns))


@pytest.mark.parametrize(
    ("page", "expected_exit_codes"),
    [
        pytest.param(ROOT / "README.md", [1], id="readme"),
        pytest.param(TUTORIAL, [0, 1, 1, 0, 0], id="tutorial"),
    ],
)
def test_the_commands_print_the_quoted_output(tmp_path, cli, page, expected_exit_codes):
    """Follow the page in order: save each `yaml` block as suite.yaml, and run each `console` block."""
    shutil.copy(ROOT / "tests/faults/expand_matmul/model.onnx", tmp_path / "encoder.onnx")
    exit_codes = []
    for language, block in re.findall(r"^```(yaml|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "yaml":
            (tmp_path / "suite.yaml").write_text(block)
            continue
        command, *expected_lines = block.splitlines()
        words = shlex.split(command.removeprefix("$ parity-run "))
        result = cli(*(next(tmp_path.glob(word)) if "*" in word else word for word in words))
        assert compile_output_pattern(expected_lines).fullmatch(result.stdout), f"{command}\n{result.stdout}"
        exit_codes.append(result.returncode)
    assert exit_codes == expected_exit_codes


def test_the_table_of_runtimes_has_them_all():
    table = (ROOT / "docs/reference/runtimes.md").read_text("utf-8").partition("\n## ")[0]
    assert set(re.findall(r"^\| \[?`([\w-]+)`", table, re.M)) == {"use", *runtime_names(built_in_only=True)}


def test_an_author_is_told_of_every_member_of_the_protocol():
    page = (ROOT / "docs/development/add-a-runtime.md").read_text("utf-8")
    members = {name for kind in (Runtime, Session) for name in vars(kind) if not name.startswith("_")}
    members.remove("needs_no_settings")  # it follows from the others
    assert members <= set(re.findall(r"`(?:Session\.)?(\w+)", page))


def test_the_architecture_names_files_that_exist():
    names = re.findall(
        r"`([\w/*]+(?:\.py|/))`", (ROOT / "docs/development/architecture.md").read_text("utf-8")
    )
    homes = ROOT, ROOT / "runner/parity_run"
    assert names
    assert [name for name in names if not any(any(home.glob(name)) for home in homes)] == []


def speak(words, path, rate=16000):
    """espeak-ng has a rate of its own."""
    subprocess.run(["espeak-ng", "-w", path, words], check=True)
    sound, own_rate = soundfile.read(path)
    positions = np.arange(0, len(sound), own_rate / rate)
    soundfile.write(path, np.interp(positions, np.arange(len(sound)), sound), rate)


@pytest.fixture(scope="module")
def guide_files(tmp_path_factory, silero):
    folder = tmp_path_factory.mktemp("guides")
    (folder / "policy.yaml").write_text(POLICY)
    shutil.copy(silero, folder / "silero_vad.onnx")
    build(folder / "dense.onnx")
    quantised = "(float[1,4] x) => (float[1,4] y) { w = DequantizeLinear(q, s) h = MatMul(x, w) y = Tanh(h) }"
    build(folder / "dense_int8.onnx", quantised, q=np.int8(np.rint(WEIGHTS * 50)), s=0.02)
    stacked_convolutions(folder / "convolutions.onnx")
    decoder(folder / "decoder.onnx")
    build(folder / "unnamed.onnx", "(float[1,?] x) => (float[1,?] y) { y = Neg(x) }")
    summing = "(float[4] x, float[4] state) => (float[4] next_state) { next_state = Add(x, state) }"
    build(folder / "accumulator.onnx", summing)
    top = (
        "(float[1,9] x) => (float[1,4] scores, int64[1,4] indices) { scores, indices = TopK<sorted=0>(x, k) }"
    )
    build(folder / "top_k.onnx", top, k=[4])
    noisy = (
        "(float[4] x) => (float[4] y) { durations = Exp(x) n = RandomNormalLike(x) y = Add(durations, n) }"
    )
    build(folder / "noisy_tail.onnx", noisy)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.needs("espeak-ng")] if "clips/" in text else [])
        for name, text in EXAMPLES.items()
        if name.rpartition("-")[0] in RUNNABLE_PAGES and text != POLICY
    ],
)
def test_a_recipe_passes(tmp_path, run, cli, guide_files, name):
    shutil.copytree(guide_files, tmp_path, dirs_exist_ok=True)
    if "clips/" in EXAMPLES[name]:
        (tmp_path / "clips").mkdir()
        for words in ("hello there", "the quick brown fox"):
            speak(words, tmp_path / "clips" / f"{words}.wav")
    if "golden:" in EXAMPLES[name]:
        (tmp_path / "suite.yaml").write_text(EXAMPLES[name])
        cli("record", "suite.yaml")
    cases = run(EXAMPLES[name]).values()
    assert [case.message for case in cases if case.outcome != "passed" and not case.expected] == []
    assert any(case.kind not in ("status", "load") and case.outcome == "passed" for case in cases)
    assert not any(case.stale for case in cases)


@pytest.mark.needs("tokenizers")
def test_the_tokenizer_example_feeds_the_token_ids(tmp_path, run):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "hello": 1, "there": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(tmp_path / "tokenizer.json")
    page = (ROOT / "docs/guides/check-a-dataset.md").read_text("utf-8")
    (tmp_path / "prep.py").write_text(re.search(r"^```python\n(.*?)^```", page, re.M | re.S)[1])
    (tmp_path / "lines.txt").write_text("hello\nhello there\n")
    graph = "(int64[1,T] input_ids) => (float[1,T] y) { y = Gather(table, input_ids) }"
    build(tmp_path / "m.onnx", graph, table=[1.0, 2.0, 3.0])
    build(tmp_path / "changed.onnx", graph, table=[1.0, 2.0, 4.0])
    cases = run("""
        models:
          - path: m.onnx
            samples: {lines: lines.txt}
            preprocess: prep.py:encode
            checks: parity
            engines: {changed: {use: ort, path: changed.onnx}}
    """)
    assert [case.outcome for case in cases.values()] == ["passed", "failed"]
