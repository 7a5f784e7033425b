import os
import subprocess
import sysconfig

import pytest

PRESS_TAB = """
eval "$(parity-run completion bash)"
COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
function=$(complete -p parity-run | sed 's/.*-F \\([^ ]*\\).*/\\1/')
$function parity-run
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.mark.needs("bash")
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("parity-run re", {"record", "report", "real.yaml"}),
        ("parity-run real.yaml re", {"real.yaml"}),
        ("parity-run real.yaml --no", {"--no-diagnose"}),
        ("parity-run diagnose --no", {"--nodes"}),
        ("parity-run schema re", {"results"}),
    ],
)
def test_bash_offers_commands_their_own_options_and_files(line, offered, tmp_path):
    (tmp_path / "real.yaml").touch()
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    command = ["bash", "-c", PRESS_TAB, "bash", line]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert set(done.stdout.split()) == offered
