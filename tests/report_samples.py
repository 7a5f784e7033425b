"""Runs to make reports from."""

import math
from dataclasses import replace

from hypothesis import strategies as st

from parity_run import compare_arrays
from parity_run.results import (
    CaseResult,
    Coverage,
    Diagnosis,
    EngineStatus,
    Fault,
    GraphNode,
    NodeCheck,
    OutputResult,
    Run,
    Sketch,
    Worst,
)

VERSIONS = {"ort": "onnxruntime 1.32.0", "tract": "tract 0.23.9"}
AWKWARD_NAMES = [
    "<img src=x>",
    "a|b",
    "::error::x",
    "[bold]x[/bold]",
    "`*_x_*`",
    "</script><!--",
    "&amp; @all",
]


def case(model, kind="parity", engine="tract", outcome="passed", message="ok", suite="audio", **details):
    name = details.pop("name", f"{kind}[{engine}]" if engine else kind)
    case_id = f"{suite}.{model}.{name}"
    defaults = {
        "file": f"suites/{suite}.yaml",
        "line": 12,
        "rerun": f"parity-run suites/{suite}.yaml -k '{case_id}'",
        "seconds": 0.01234,
        "versions": VERSIONS,
    }
    return CaseResult(case_id, suite, model, name, kind, engine, outcome, message, **defaults | details)


def sketch(error, rows=1):
    pairs = [(round(math.sin(i), 7), float(f"{error * math.cos(7 * i) ** 9:.4g}")) for i in range(200)]
    return Sketch(
        points=[(value, round(value + difference, 7)) for value, difference in pairs],
        differences=[difference for _, difference in pairs],
        outside=[n for n, (value, off) in enumerate(pairs) if abs(off) > 1e-3 + 1e-2 * abs(value)],
        band=(1e-3, 1e-2),
        allowed=[(-1.0, 0.011), (0.0, 0.001), (1.0, 0.011)],
        histogram=[(math.floor(math.log10(error)) - i, 40 * (i + 1)) for i in (3, 1, 0)],
        equal=17,
        error_map=[
            [float(f"{error * abs(math.sin(x * y / 60 + 1)):.4g}") for x in range(32)] for y in range(rows)
        ],
        map_extent=(rows * 10 if rows > 1 else 1, 320),
    )


def output(name="y", **details):
    defaults = {
        "shape": [1, 320],
        "dtype": "float32",
        "elements": 320,
        "max_abs": 1.2e-6,
        "max_rel": 3e-5,
        "tolerance": "{abs: 0.001, rel: 0.01}",
        "tolerance_used": 0.12,
        "sketch": sketch(1.2e-6),
    }
    return OutputResult(name, **defaults | details)


def healthy(model, **details):
    timing = {"engine_seconds": 0.003, "reference_seconds": 0.002}
    return [
        case(model, "status", None, statuses=[EngineStatus("ort"), EngineStatus("tract")]),
        case(model, "load", "ort"),
        case(model, "load"),
        case(model, **{"outputs": [output()], "reference": "ort", "seed": 0} | timing | details),
    ]


def mismatch(model="wrong", node="MatMul_7", name="y"):
    message = f"output {name}: 12 of 320 elements differ"
    wrong = output(
        name,
        problem="values",
        message=message,
        shape=[240, 320],
        differing=12,
        max_abs=0.31,
        tolerance_used=40.0,
        worst=Worst([0, 7], 0.81, 0.5),
        sketch=sketch(0.31, rows=24),
    )
    diagnosis = Diagnosis(
        "interaction",
        blame="tract",
        nodes=["Expand_6", node],
        reproducer="parity-reproducers/wrong",
        fix={"engines": {"tract": {"prepare": ["pin", "fold"]}}},
        summary=f"Expand_6 and {node} are right alone and wrong together.",
        evidence=["onnx-reference agrees with ort."],
        graph=[
            GraphNode("Relu_5", "Relu"),
            GraphNode("Expand_6", "Expand"),
            GraphNode(node, "MatMul", ["Relu_5", "Expand_6"]),
        ],
        node_checks=[
            NodeCheck("Relu_5", "Relu", "right", 0.0),
            NodeCheck("Expand_6", "Expand", "right", 1e-7),
            NodeCheck(node, "MatMul", "wrong", 0.31, "12 elements differ"),
            NodeCheck("If_8", "If", "unchecked"),
        ],
    )
    *rest, parity = healthy(model, outputs=[wrong], step_errors=[0.0, 1e-6, None, 0.31], failed_step=3)
    return [
        *rest,
        replace(parity, outcome="failed", message=f"{message}\nworst at [0, 7]", diagnosis=diagnosis),
    ]


def run_of(cases, **details):
    environment = {"parity-run": "0.1.0", "python": "3.11.2", "cpu": "Some CPU"}
    return Run(
        **{"started": "2027-01-03T04:00:00", "seconds": 1.5, "environment": environment} | details,
        cases=cases,
    )


def mixed_run():
    """Every outcome, and every remark that a pass can carry."""
    panic = Fault("tract", "crash", "optimise", "index out of bounds", "SIGABRT")
    return run_of(
        [
            *healthy("good"),
            *healthy("tts", coverage=Coverage(935, 2463), notes=["output audio is ignored"]),
            *healthy("loose", outputs=[output(warning="all zeros would have passed")]),
            *mismatch(),
            case("aborts", "load", outcome="error", message=str(panic), fault=panic),
            case("known", "load", message="fails as expected", expected=True),
            case("known", outcome="skipped", message="tract cannot type this export", expected=True),
            case("mended", "load", message="it loads now", stale=True),
            case("absent", "status", None, "skipped", "no file at absent.onnx", suite="ocr"),
            case("absent", outcome="skipped", message="no file at absent.onnx", suite="ocr"),
        ]
    )


def run_named(name):
    """A failed run in which a suite, a model, a node and an output all bear `name`."""
    return run_of(
        [*mismatch(name, node=name, name=name), case(name, "load", suite=name, outcome="error", message=name)]
    )


def many_engines():
    """Ten engines, most of them on one or two models."""
    labels = ["openvino", "web-webgpu", "board", "wasm", "torch", "tract-0.21.13", "avx2", "haswell"]
    cases = [*mismatch(), *(one for n in range(6) for one in healthy(f"speech_recogniser_{n}"))]
    cases += [case("speech_recogniser_0", engine=label, outputs=[output()]) for label in labels]
    cases += [case("speech_recogniser_0", "speed", engine=label, time_ratio=1.25) for label in labels]
    return run_of([*cases, case("speech_recogniser_3", engine="board", outcome="error", message="no answer")])


def judged(model, got, reference, **tolerance):
    """A case whose one output is the public API's verdict on two arrays."""
    result = compare_arrays(got, reference, **tolerance)
    outputs = [OutputResult(**vars(result) | {"name": "y"})]
    outcome = "failed" if result.problem else "passed"
    return case(model, outcome=outcome, message=result.message, outputs=outputs, reference="ort")


def large_run(models, failing):
    return run_of([one for n in range(models) for one in (mismatch if n < failing else healthy)(f"m{n}")])


any_text = st.text(
    st.characters() | st.sampled_from("\x00\x1b\r\n\ud800\ufffe\x85<>&\"'`|:#[]%.\\"), max_size=12
)
any_text |= st.sampled_from([*AWKWARD_NAMES, "\n::error::x", " ##[error]x", "]]>", "```\n# x"])


@st.composite
def any_run(draw):
    """A run with any text wherever a user or an engine can put some."""
    cases = []
    for number in range(draw(st.integers(0, 3))):
        a, b, c, d = (draw(any_text) for _ in range(4))
        diagnosis = Diagnosis(
            "node", a, [b], c, {d: [a]}, b, [c], [GraphNode(b, d)], [NodeCheck(b, d, "wrong")]
        )
        cases.append(
            CaseResult(
                f"{a}.{b}.{number}", a, b, c, "parity", d,
                draw(st.sampled_from(["passed", "failed", "error", "skipped"])), draw(any_text),
                file=a, rerun=b, reference=c, versions={d: a}, dims={b: 1}, notes=[c], host=d,
                stale=draw(st.booleans()), outputs=[output(a, warning=b, tolerance=c)], diagnosis=diagnosis,
            )
        )  # fmt: skip
    return run_of(cases, environment={draw(any_text): draw(any_text)})
