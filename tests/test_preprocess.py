"""`preprocess`, `lines` and lists of globs: the user's own data, read by the user's own function."""

import textwrap

import pytest

from building import build
from parity_run.execute.job_files import files_of
from parity_run.inputs.files import read_line
from parity_run.plan import Selection
from parity_run.plan.samples import line_samples
from parity_run.suite import SuiteError

GRAPH = "(float[1,N] x, float[1] k) => (float[1,N] y) { h = %s(x) y = Mul(h, k) }"
SUITE = """models:
  - path: a.onnx
    samples: {lines: lines.txt%s}
    preprocess: prep.py:make
    checks: [parity]
    engines: {other: {use: ort, path: b.onnx}}
    %s
"""
NUMBERS = 'x = np.float32([line.split()]); k = np.ones(1, "f")'


@pytest.fixture
def prep(tmp_path):
    """Relu against Abs, which differ on line 3 alone."""
    build(tmp_path / "a.onnx", GRAPH % "Relu")
    build(tmp_path / "b.onnx", GRAPH % "Abs")
    (tmp_path / "lines.txt").write_text("1 2\n\n3 -4 5\n6\n")

    def write(body, more="", share=""):
        source = f"import numpy as np\n\ndef make(line):\n    {NUMBERS}\n{textwrap.indent(body, '    ')}\n"
        (tmp_path / "prep.py").write_text(source)
        (tmp_path / "suite.yaml").write_text(text := SUITE % (share, more))
        return text

    return write


def outcomes(cases):
    return {case.sample: case.outcome for case in cases.values()}


def test_each_line_goes_through_the_function(prep, run):
    cases = run(prep('return {"x": x, "k": k, "unused": k}'))
    assert outcomes(cases) == {"1": "passed", "3": "failed", "4": "passed"}
    assert cases["parity[other,sample=3]"].message.startswith("line 3 of lines.txt: ")
    assert cases["parity[other,sample=3]"].max_abs == 4
    assert run(prep("return x", "inputs: {k: {fill: 2}}"))["parity[other,sample=3]"].max_abs == 8


def test_a_generator_gives_the_steps_even_from_one_buffer(prep, run):
    body = 'one = np.zeros((1, 1), "f")\nfor value in x[0]:\n    one[:] = value\n    yield {"x": one, "k": k}'
    assert run(prep(body))["parity[other,sample=3]"].step_errors == [0, 4, 0]


def test_an_exception_names_the_sample_and_the_users_line(tmp_path, prep, run):
    (tmp_path / "neighbour.py").write_text("import json\n\ndef parse(text):\n    return json.loads(text)\n")
    body = 'import neighbour\nif "-" in line: neighbour.parse(line)\nreturn {"x": x, "k": k}'
    case = run(prep(body, share=", pass: 0.5"))["parity[other]"]
    first, second, *_ = case.message.splitlines()
    assert case.outcome == "error"
    assert "suite.yaml:4: preprocess: on line 3 of lines.txt, make raised JSONDecodeError" in first
    assert second == f"{tmp_path / 'neighbour.py'}:4: return json.loads(text)"


@pytest.mark.parametrize(
    ("body", "more", "words"),
    [
        ('return {"x": x}', "", 'returned no "k"'),
        ('return {"x": x, "k": k}', "inputs: {k: {fill: 1}}", "`inputs` gives too"),
        ('return {"X": x}', "inputs: {'*': {fill: 1}}", "has no such input"),
        ('return {"x": x.astype(float) / 7, "k": k}', "", "Return float32"),
        ('return {"x": x, "k": [1, 2]}', "", "the input needs [1]"),
        ('return {"x": x, "k": None}', "", "not an array"),
        ("return x", "", "a bare array"),
        ("pass", "", "returned None"),
        ("return iter(())", "", "gave no step"),
        ('return [{"x": x, "k": k}, {"x": x}]', "", 'no "k" for step 1'),
        ("raise SystemExit(0)", "", "raised SystemExit"),
        ("return (", "", "importing prep.py raised SyntaxError"),
    ],
)
def test_what_cannot_be_fed_is_an_error(prep, run, body, more, words):
    case = run(prep(body, more), keywords="sample=1")["parity[other,sample=1]"]
    assert case.outcome == "error"
    assert words in case.message


@pytest.mark.parametrize(
    ("line", "words"), [("__import__('os')._exit(3)", "with status 3"), ("while True: pass", "did not end")]
)
def test_a_crash_or_hang_costs_only_its_sample(prep, run, line, words):
    cases = run(prep(f'if "-" in line:\n    {line}\nreturn {{"x": x, "k": k}}', "timeout: 2"))
    assert outcomes(cases) == {"1": "passed", "3": "error", "4": "passed"}
    assert words in cases["parity[other,sample=3]"].message


def test_random_values_do_not_depend_on_what_ran_before(prep, run):
    text = prep('return {"x": -np.random.rand(1, 1).astype("f"), "k": k}')
    assert len({case.max_abs for case in run(text).values()}) == 1


def test_nothing_but_a_run_executes_the_file(tmp_path, prep, cli):
    prep('return {"x": abs(x), "k": k}')
    with (tmp_path / "prep.py").open("a") as file:
        file.write("open(__file__ + '.ran', 'w'); print('noise')\n")
    for words in (["validate"], ["list", "-v"], ["fetch"]):
        assert cli(*words, "suite.yaml").returncode == 0
    assert not (tmp_path / "prep.py.ran").exists()
    done = cli("suite.yaml")
    assert (done.returncode, (tmp_path / "prep.py.ran").exists()) == (0, True)
    assert "passed 3 samples" in done.stdout


def test_files_of_several_globs_are_given_by_path_and_travel(tmp_path, prep, run, pipeline):
    text = prep('return {"x": x, "k": k}').replace("{lines: lines.txt}", "[d/*.one, d/*.two, d/a.*]")
    source = (tmp_path / "prep.py").read_text().replace("line.split()", "open(line).read().split()")
    (tmp_path / "prep.py").write_text(source)
    (tmp_path / "d").mkdir()
    for name, numbers in (("a.one", "1"), ("a.two", "-1"), ("b.two", "2")):
        (tmp_path / "d" / name).write_text(numbers)
    assert outcomes(run(text)) == {"a.one": "passed", "a.two": "failed", "b.two": "passed"}
    (job,) = pipeline.plan([tmp_path / "suite.yaml"], Selection()).jobs
    assert {str(tmp_path / "prep.py"), str(tmp_path / "d/b.two")} < set(files_of(job))
    assert "no sample matches" in run(text.replace("d/a.*", "d/*.three"))["parity[other]"].message


def test_a_string_input_takes_the_line_itself(tmp_path, run):
    graph = "(string[1] text) => (float[1] y) { y = Cast<to=1>(text) }"
    build(tmp_path / "m.onnx", graph)
    (tmp_path / "l.txt").write_text("1.5\nword\n")
    text = "models: [{path: m.onnx, samples: {lines: l.txt}, inputs: [{file: '{sample}'}], checks: smoke}]"
    cases = run(text, engines=("ort",))
    assert outcomes(cases) == {"1": "passed", "2": "failed"}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_lines_are_read_as_any_editor_saves_them(tmp_path, end, encoding):
    (path := tmp_path / "l.txt").write_bytes(end.join(["né\u2028e ", " ", "", "日本語"]).encode(encoding))
    assert [(one.name, read_line(one)) for one in line_samples(str(path))] == [
        ("1", "né\u2028e "),
        ("4", "日本語"),
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_lines_in_another_encoding_are_refused(tmp_path, prep, run, encoding):
    (tmp_path / "lines.txt").write_bytes("née\n".encode(encoding))
    assert "is not UTF-8 text" in run(prep("return x"))["parity[other]"].message


@pytest.mark.parametrize(
    ("keys", "words"),
    [("preprocess: p.py:f", "needs `samples`"), ("samples: d, preprocess: p.py", "such as prep.py:load")],
)
def test_a_function_that_cannot_take_effect_is_refused(run, keys, words):
    with pytest.raises(SuiteError, match=words):
        run(f"models: [{{path: m.onnx, {keys}}}]")
