"""What only a separate process shows."""

import os
import signal
import subprocess
import sys

import pytest

HELP = """
import sys
from symglm.cli import main
assert [main([*words, "--help"]) for words in ([], ["solve"], ["table", "hidden"])] == [0, 0, 0]
print("loaded:", sorted({"sympy", "numpy", "scipy", "flint", "mpmath", "matplotlib"} & sys.modules.keys()))
"""


def test_help_loads_no_mathematics():
    printed = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True).stdout
    assert printed.endswith("loaded: []\n") and "--time-budget" in printed


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_long_work_cleanly(start):
    child = start("eval", "hidden", "tanh", "--q", 0.5, "--r", 2, "--rho", 1, "--digits", 1000, "--time-budget", 30)
    assert child.stderr.readline().endswith(" s)\n")
    child.send_signal(signal.SIGINT)
    out, err = child.communicate(timeout=60)
    assert (child.returncode, out) == (130, "")
    assert err.endswith("Interrupted.\n") and "Traceback" not in err


def test_a_terminal_without_greek_letters_gets_their_names(start, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    child = start("derive", "prior", "normal()", "--set", "σ")
    assert "--set 'sigma'" in child.communicate(timeout=60)[1]


@pytest.mark.parametrize("words", [["--version"], ["--help"], ["expect", "z"]], ids=str)
def test_a_closed_pipe_is_no_fault_and_no_disagreement(start, words):
    child = start(*words)
    child.stdout.close()
    assert "rror" not in child.stderr.read()
    assert child.wait() == 141


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_named():
    command = [sys.executable, "-m", "symglm", "--version"]
    with open("/dev/full", "w") as full:
        finished = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
        assert subprocess.run(command, stdout=full, stderr=full, check=False).returncode == 74
    assert finished.returncode == 74 and finished.stderr.count("\n") == 1 and "No space left" in finished.stderr
