"""The four forwarders behave alike: their lines, their totals, and how they stop."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERDICT = "numbered frames arrived: nothing lost, doubled or reordered"


def test_numbered_frames_cross_both_ways_and_each_is_touched_once(forwarder):
    a, b = "sim:gen=64,step=1,count=70000", "sim:gen=300,step=1,count=50000,queues=3,flows=9"
    command = [*forwarder, "--touch", a, b]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"[{a}] Intel 82599 (simulated)\n")
    total = "received 70000 packets (4200000 bytes), sent 50000 packets (14800000 bytes), dropped 0"
    assert f"[{a}] total: {total}\n" in done.stdout
    assert f"[{a}] 50000 {VERDICT}\n" in done.stdout
    assert done.stdout.endswith(f"[{b}] 70000 {VERDICT}\n")
    assert re.findall(r"(\d+) touched", done.stdout) == ["50000", "70000"]


@pytest.mark.parametrize(
    ("flags", "touched"),
    [([], 0), (["--touch", "--no-touch"], 0), (["--no-touch", "--touch", "--touch"], 70000)],
)
def test_last_flag_says_whether_the_command_touches(ixy_command, flags, touched):
    ports = 2 * ["sim:gen=64,step=1,count=70000"]
    output = subprocess.check_output([ixy_command, "fwd", *flags, *ports], text=True, timeout=120)
    assert output.count(f"; {touched} touched") == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_rates_are_printed_and_a_signal_ends_the_run_with_totals(forwarder, stop):
    command = [*forwarder, "sim:gen=64,step=1", "sim:gen=64,step=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(4)]
            process.send_signal(stop)
            rest = process.stdout.read()
            assert process.wait(60) == 0
        finally:
            process.kill()
    for line, direction in zip(lines[2:], ["RX", "TX"], strict=True):
        rate = re.fullmatch(rf"\[sim:\S+\] {direction}: (\d+) Mbit/s (\d+\.\d\d) Mpps\n", line)
        # A 64-byte frame takes 84 bytes on the wire.
        assert int(rate[1]) == pytest.approx(float(rate[2]) * 84 * 8, abs=5)
    assert rest.count(VERDICT) == 2


def test_ctrl_c_is_heard_while_the_output_is_stalled(forwarder):
    command = [*forwarder, "sim:gen=64", "sim:fault=link-down"]

    def interrupted():
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                process.stdout.readline()
                time.sleep(0.3)
                process.send_signal(signal.SIGINT)
                rest = process.stdout.read()
                assert process.wait(60) == 0
                return rest
            finally:
                process.kill()

    # On a busy machine the signal may come before the ring is full.
    tries = (interrupted() for _ in range(30))
    rest = next(rest for rest in tries if "sent 511 packets" in rest)
    # What the ring took is abandoned, and the rest is dropped; none of it goes uncounted.
    assert "tx_abandoned 511" in rest
