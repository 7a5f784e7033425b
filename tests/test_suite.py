"""Reading suites: as people save them, with every mistake explained, and within limits."""

import contextlib
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parity_run.suite import SuiteError, load_suite

CLEAN = """\
name: audio
models:
  - path: models/é [1]/m.onnx
    tags: [no]
    timeout: 30
    inputs:
      "on": {shape: [1, 4], dtype: float32}
    tolerance: {abs: 0.001}
    engines:
      tract: {prepare: [pin]}
"""


@pytest.fixture
def load(tmp_path):
    def read(content, name="s.yaml"):
        content = textwrap.dedent(content).encode() if isinstance(content, str) else content
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return [entry.model.written() for entry in load_suite(tmp_path / name).entries]

    return read


@pytest.fixture
def problems(load, tmp_path):
    def read(content, name="s.yaml"):
        with pytest.raises(SuiteError) as raised:
            load(content, name)
        return str(raised.value).replace(f"{tmp_path}/", "").splitlines()

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        "---\n# моя модель 模型\n" + CLEAN + "...\n",
        CLEAN + "---\n",
        CLEAN.rstrip(),
        CLEAN.replace("0.001", "1e-3").replace("30", '"30"').replace("[1, 4]", "['1', 4.0]"),
        CLEAN.replace("[no]", "no").replace("[pin]", "pin").replace('"on"', "on"),
        CLEAN.replace("float32", "f32"),
        CLEAN.replace("float32", "Float"),
        CLEAN.replace("{abs: 0.001}", "{<<: &limits {abs: 5}, abs: .001}"),
        CLEAN.replace("    timeout: 30\n", "").replace(
            "models:", "defaults: {timeout: 30, seed: null}\nmodels:"
        ),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, saved):
    assert load(saved, "other.yml") == load(CLEAN)


def test_every_mistake_comes_at_once_with_its_line_and_key(problems):
    assert problems("""\
        defaults:
          timeout: -1
        models:
          - path: a.onnx
            tolerance: {atol: 1}
          - path: b.onnx
            seed: 1
            seed: 2
            engines:
              tract: {prepare: [pinn]}
          - name: c
        """) == [
        "s.yaml:2: defaults.timeout: it must be greater than 0.",
        's.yaml:5: models[0].tolerance: unknown key "atol". Did you mean "abs"?',
        's.yaml:8: models[1].seed: repeated key "seed", first written on line 7.',
        "s.yaml:10: models[1].engines.tract.prepare[0]: expected 'pin', 'drop_shape_hints', "
        "'rewrite' or 'fold', "
        'not "pinn". Did you mean "pin"?',
        's.yaml:11: models[2]: the key "path" is missing.',
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("tolerance: {abs: -1}", "greater than or equal to 0"),
        ("tolerance: {rel: .inf}", "finite"),
        ("tolerance: {abs: nan}", "finite"),
        ("tolerance: {abs: true}", "expected a number"),
        ("tolerance: 1e-3", "For example: {abs"),
        ("inputs: {x: {shape: '1,4'}}", "as a list"),
        ("inputs: {x: {fill: [1, 2]}}", "write `value`"),
        ("golden: '{sample}.npz'", "needs `samples`"),
        ("engines: {tract: {expect: {load_error: 'Conv|'}}}", "empty alternative"),
        ("tolerance: {outliers: 1}", "less than 1"),
        ("tolerance: {abs: '1,5'}", "expected a number"),
        ("engines: {tract: {expect: {load_error: '('}}}", "not a valid regular expression"),
        ("engines: {tract: {expect: {load_error: ''}}}", "empty pattern"),
        ("engines: {tract: {expect: {reason: why}}}", "say what is expected"),
        ("engines: {tract: {optimization: all}}", "only ort and ort-web have this setting"),
        ("engines: {onnxruntime: {}}", 'Did you mean "ort"'),
        ("engines: {tensorflow: {}}", "needs the `path`"),
        ("engines: {tract: {version: '--index-url x'}}", "must match"),
        ("reference: trac", 'Did you mean "tract"'),
        ("inputs: {x: {fill: 1, normal: true}}", "one generator"),
        ("inputs: {x: {shape: [-1]}}", "whole number from 0 up"),
        ("inputs: {x: {uniform: [1, 0]}}", "lower end first"),
        ("carry: {a: b}", "Add `steps`"),
        ("checks: []", "the list is empty"),
        ("checks: golden", "needs a `golden` file"),
        ("samples: '*.wav'", "no input reads them"),
        ("steps: 2, dims: {P: step}, engines: {tract: {prepare: pin}}", "they grow with `step`"),
        ("source: {url: 'http://h/m', sha256: abc}", "64 hexadecimal digits"),
        (f"source: {{url: 'file:///etc/passwd', sha256: {'a' * 64}}}", "must match"),
        (
            f"source: {{hf: a/b, file: c, sha256: {'a' * 64}, with: {{../x: {'a' * 64}}}}}",
            "inside the model's folder",
        ),
        ('golden: "C:\\temp\\new.npz"', "Use single quotes"),
        ("name: !!python/object/apply:os.getcwd []", "a suite is plain data"),
    ],
)
def test_a_wrong_setting_is_explained(problems, settings, words):
    (problem,) = problems(f"models:\n  - {{path: m.onnx, {settings}}}")
    assert problem.startswith("s.yaml:2: ")
    assert words in problem


@pytest.mark.parametrize(
    ("content", "start", "words"),
    [
        (b"", "s.yaml:1", "empty"),
        (b"# later\n", "s.yaml:", "empty"),
        (b"models:\n\t- path: a\n", "s.yaml:2", "not tabs"),
        (b"models: [{path: a}]\n---\nmodels: [{path: b}]\n", "s.yaml:2", "second YAML document"),
        (b"- path: a\n", "s.yaml:1", "is a mapping that has `models:`"),
        (b"models:\n  path: a\n", "s.yaml:1", "expected a list"),
        (b"models:\n  - path:\xc2\xa0a\n", "s.yaml:2", "non-breaking space"),
        (b"models: []\n", "s.yaml:1", "no models"),
        (b"models:\n  - path: *.onnx\n", "s.yaml:2", "Quote text"),
        (b"models:\n  - path: caf\xe9.onnx\n", "s.yaml:2", "Save the file as UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(problems, content, start, words):
    (problem,) = problems(content)
    assert problem.startswith(start)
    assert words in problem


def test_a_model_lies_over_its_defaults(load):
    (model,) = load("""
        defaults:
          tags: [a]
          skip: later
          tolerance: {abs: 1, rel: 2}
          inputs: {x: {shape: [1], fill: 0}, y: {fill: 1}}
          engines: {tract: {prepare: pin}, onnx-reference: {}}
        models:
          - path: m.onnx
            tags: [b]
            skip: null
            tolerance: {rel: 3}
            inputs: {x: {normal: true}}
            engines: {onnx-reference: null, tract: {via: nnef}}
        """)
    assert model == {
        "path": "m.onnx",
        "tags": ["b"],
        "tolerance": {"abs": 1, "rel": 3},
        "inputs": {"x": {"normal": {}}, "y": {"fill": "1"}},
        "engines": {"tract": {"use": "tract", "prepare": ["pin"], "via": "nnef"}},
    }


@pytest.mark.parametrize("word", ["off", "No", "0", "''", "false"])
def test_defaults_do_not_weaken_what_a_model_writes(load, word):
    (model,) = load(f"""
        defaults: {{skip: later, tolerance: {{abs: 1}}, engines: {{tract: {{via: nnef}}}}}}
        models:
          - path: m.onnx
            skip: {word}
            tolerance: {{preset: exact}}
            engines:
              tract:
        """)
    assert model == {
        "path": "m.onnx",
        "tolerance": {"preset": "exact"},
        "engines": {"tract": {"use": "tract", "via": "nnef"}},
    }


def test_a_policy_is_extended_and_its_mistakes_are_its_own(tmp_path, load, problems):
    suite = "extends: ../policy.yaml\ndefaults: {seed: 2}\nmodels: [{path: m.onnx}]"
    (policy := tmp_path / "policy.yaml").write_text("defaults: {seed: 1, timeout: 9}")
    assert load(suite, "team/s.yaml") == [{"path": "m.onnx", "seed": [2], "timeout": 9}]
    policy.write_text("defaults:\n  timeout: soon")
    assert problems(suite, "team/s.yaml") == [
        'policy.yaml:2: defaults.timeout: expected a number, not "soon".'
    ]
    policy.write_text("extends: team/s.yaml")
    assert "a cycle: team/s.yaml extends policy.yaml extends team/s.yaml" in problems(suite, "team/s.yaml")[0]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
SIZES = str(list(range(1, 200)))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (BOMB, "2,000,000 values"),
        ("models: " + "[" * 100 + "]" * 100, "48 levels"),
        ("models: " + "[" * 100_000, "nest"),
        ("models: &m [*m]", "names no anchor above"),
        ("#" * (16 * 2**20 + 1), "16 MiB"),
        (
            f"models: [{{path: m, seed: {SIZES}, dims: {{A: {SIZES}, B: {SIZES}, C: {SIZES}}}}}]",
            "500,000 cases",
        ),
        ("models: [{path: m, steps: 99999999}]", "1000000"),
    ],
    ids=["aliases", "nesting", "deep nesting", "recursion", "size", "cases", "steps"],
)
@pytest.mark.needs("bash")
def test_past_a_limit_the_refusal_needs_little_memory_and_time(tmp_path, content, words):
    (tmp_path / "s.yaml").write_text(content)
    capped = 'ulimit -v 500000 && ulimit -t 5 && exec "$0" -m parity_run validate s.yaml'
    done = subprocess.run(
        ["bash", "-c", capped, sys.executable], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, words in done.stderr) == (2, True)


@settings(max_examples=300)
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("{}[]:,-&*!'\"#\n 1a~|", max_size=4))
def test_a_damaged_suite_gives_a_message_or_a_suite_and_nothing_else(tmp_path, at, length, typed):
    (tmp_path / "s.yaml").write_text(CLEAN[:at] + typed + CLEAN[at + length :], encoding="utf-8")
    with contextlib.suppress(SuiteError):
        assert all(entry.model.path for entry in load_suite(tmp_path / "s.yaml").entries)


def test_a_checksum_may_be_in_capitals(load):
    (model,) = load(f"models: [{{path: m.onnx, source: {{url: 'https://h/m', sha256: {'AB' * 32}}}}}]")
    assert model["source"]["sha256"] == "ab" * 32


def test_null_removes_a_key_inside_a_list_too(load):
    (model,) = load("models: [{path: m.onnx, inputs: [{fill: 1, cast: null}]}]")
    assert model["inputs"] == [{"fill": "1"}]
