"""Hashing that starts from a guess must never stand for other bytes than the run's."""

import hashlib
import json
import os
from contextlib import closing

import pytest

from parity_run.baseline.digests import SMALL_BYTES, Digests
from parity_run.baseline.head_start import large_files_of


@pytest.mark.parametrize("size", [0, SMALL_BYTES, SMALL_BYTES + 1, 5_000_001])
def test_a_digest_is_of_every_byte(tmp_path, size):
    content = os.urandom(size)
    (tmp_path / "file").write_bytes(content)
    with closing(Digests()) as digests:
        assert digests.of(str(tmp_path / "file")) == (size, hashlib.sha256(content).hexdigest())


def test_a_file_that_was_replaced_after_the_guess_is_hashed_again(tmp_path):
    path, new = str(tmp_path / "file"), b"b" * 2 * SMALL_BYTES
    (tmp_path / "file").write_bytes(b"a" * len(new))
    (tmp_path / "download").write_bytes(new)
    with closing(Digests()) as digests:
        assert digests.of(path).sha256 != hashlib.sha256(new).hexdigest()
        os.replace(tmp_path / "download", path)
        digests.keep_only({path})
        assert digests.of(path).sha256 == hashlib.sha256(new).hexdigest()
        assert not digests.was_written_to(path)


def test_the_guess_is_the_large_files_beside_the_suite(tmp_path):
    files = [{"path": name, "size": size} for name, size in (("large", 2**20), ("small", 9), ("gone", 2**20))]
    case = {"suite": "s", "model": "m", "file": str(tmp_path / "s.yaml")}
    (tmp_path / "run.json").write_text(json.dumps({"cases": [case], "models": {"s.m": {"files": files}}}))
    (tmp_path / "large").touch()
    (tmp_path / "small").touch()
    assert large_files_of(tmp_path / "run.json") == [os.path.realpath(tmp_path / "large")]


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"cases": [1]}', "[" * 100_000], ids=range(5))
def test_a_damaged_baseline_gives_no_guess(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    assert large_files_of(tmp_path / "run.json") == []
