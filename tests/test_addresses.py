"""A URL that is written in the wrong place is refused, and its secrets are not shown."""

import pytest

import parity_run

URL = f"https://me:SECRET{'x' * 60}@example.invalid/m.onnx?token=SECRET"


@pytest.mark.parametrize(
    "suite",
    [
        "models: [{path: 'URL'}]",
        "models: [{path: '${MODEL}'}]",
        "models: [{path: '${NO_SUCH_VARIABLE:-URL}'}]",
        "models: [{path: m.onnx, source: 'URL'}]",
        "models: [{path: m.onnx, source: {'URL'}}]",
        "models: [{path: m.onnx, golden: 'URL'}]",
        "models: [{path: m.onnx, engines: {tract: {path: 'URL'}}}]",
        "models: ['URL']",
        "{extends: 'URL', models: [{path: m.onnx}]}",
    ],
)
def test_in_a_suite(tmp_path, monkeypatch, suite):
    monkeypatch.setenv("MODEL", URL)
    (tmp_path / "s.yaml").write_text(suite.replace("URL", URL))
    with pytest.raises(parity_run.UsageError) as raised:
        parity_run.run(tmp_path / "s.yaml")
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("call", [parity_run.run, parity_run.assert_parity])
def test_in_a_call(call):
    with pytest.raises(parity_run.UsageError, match="address") as raised:
        call(URL)
    assert "SECRET" not in str(raised.value)
