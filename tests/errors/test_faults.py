"""Each fault of a device ends in a counted drop or a named error, in every language's forwarder.

Most cases sleep for seconds, so they all run side by side, and the tests read what happened.
"""

import json
import math
import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from forwarders import FORWARDERS, ROOT

FRAMES = 3000
SOURCE = f"sim:gen=64,count={FRAMES}"
# Too few to fill a transmit ring.
TRICKLE = "sim:gen=64,count=100"
# Enough to fill a transmit ring, even if a busy machine makes the forwarder miss most of them.
LIVE = "sim:gen=64,count=50000,rate=0.01"
ALL_ARRIVED = f"{FRAMES} numbered frames arrived: nothing lost"
STALLED = "the transmit ring has stalled"
GONE = "the device is gone"
WITHHELD = "buffers in its rings are withheld"
# What a busy machine may add to a stated time.
SLACK = 60


class Expected(NamedTuple):
    status: int
    # Patterns that standard output and error hold between them.
    says: list[str]
    seconds: float = 0


def source(fault):
    return f"{SOURCE},fault={fault}", "sim:"


def sink(fault, source=SOURCE):
    return source, f"sim:fault={fault}"


def one_frame_in(counter):
    return Expected(0, [f"received {FRAMES - 1} .* dropped 1, {counter} 1\n", "arrived: 1 lost\n"])


SIMULATED = {
    sink("reset-hangs"): Expected(1, ["in vain for the reset"], 1),
    sink("master-hangs@1000"): Expected(0, [ALL_ARRIVED], 1),
    sink("master-hangs@1000+reset-hangs@1000"): Expected(1, [WITHHELD, "for the reset"], 2),
    sink("link-down"): Expected(1, ["link has been down for 10s", "tx_abandoned 511"], 10),
    sink("link-down", TRICKLE): Expected(1, ["link has been down", "tx_abandoned 100"], 10),
    sink("link-down@1000", LIVE): Expected(0, [r"tx_full \d+", "because the link was down"], 10),
    sink("slow-link", TRICKLE): Expected(0, ["100 numbered frames arrived: nothing lost"], 1),
    sink("link-down+link-up@6000ms"): Expected(0, [ALL_ARRIVED], 6),
    (source("link-flap")[0], "sim:fault=link-flap@1000"): Expected(0, [ALL_ARRIVED]),
    sink("tx-stall@1000"): Expected(1, [STALLED, "tx_abandoned 511"], 5),
    sink("tx-stall", TRICKLE): Expected(1, [STALLED, "tx_abandoned 100"], 5),
    sink("tx-stall@1000", "sim:gen=64,rate=0.01"): Expected(1, [STALLED, r"tx_full \d+"], 5),
    sink("tx-stall+recover@2000ms"): Expected(0, [ALL_ARRIVED], 2),
    sink("vanish"): Expected(1, [GONE]),
    sink("vanish@1000"): Expected(1, [GONE, WITHHELD]),
    source("vanish@1000"): Expected(1, [GONE, WITHHELD, "received 1000 packets"]),
    source("rx-error@1000"): one_frame_in("rx_invalid"),
    source("rx-zero-length@1000"): one_frame_in("rx_invalid"),
    source("rx-bad-length@1000"): one_frame_in("rx_oversize"),
    source("done-twice@1000,step=1"): Expected(0, [ALL_ARRIVED]),
    ("sim:gen=5000,count=300,fault=split-frames@100", "sim:"): Expected(
        0, ["received 0 .* rx_oversize 300\n"]
    ),
}

NOT_ITS_BUFFER = r"queue 0, the device used buffer \d+, which was not its to use"
# A hundred frames before the fault, and at least as many after it. Ctrl-C may drop a batch that
# waits for room, but nothing else is dropped.
WENT_ON = r"\[vhost-user\S+ total: received [2-7]\d\d packets .* dropped (0|(\d+),.* tx_full \2)\b"
VIRTIO = {
    "rx-id": Expected(1, [f"receive {NOT_ITS_BUFFER}"]),
    "rx-twice": Expected(1, [f"receive {NOT_ITS_BUFFER}"]),
    "rx-length": Expected(1, ["the device wrote 4294967295 bytes"]),
    "rx-index": Expected(1, [r"receive queue 0, the device reported 30\d+ buffers"]),
    "tx-id": Expected(1, [f"transmit {NOT_ITS_BUFFER}"]),
    "tx-twice": Expected(1, [f"transmit {NOT_ITS_BUFFER}"]),
    "tx-index": Expected(1, ["transmit queue 0, the device reported 30000 buffers"]),
    "tx-stall": Expected(1, [STALLED], 5),
    "link-down": Expected(1, ["link has been down for 10s"], 10),
    "vanish": Expected(1, ["back end has gone"]),
    # These leave the forwarder running, until the test interrupts it.
    "link-flap": Expected(0, [WENT_ON]),
    "error-bits": Expected(0, [WENT_ON]),
    "reset-hangs": Expected(1, [WITHHELD, "did not answer GetVringBase"], 5),
}
SURVIVED = "link-flap", "error-bits", "reset-hangs"


class Outcome(NamedTuple):
    status: int
    text: str
    # From before the program was started, and from its first line.
    at_most: float
    at_least: float


@contextmanager
def running(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
    with subprocess.Popen(command, **options) as process:
        limit = threading.Timer(200, process.kill)
        limit.start()
        try:
            yield process
        finally:
            limit.cancel()
            process.kill()


def outcome_of(process, start):
    text = process.stdout.readline()
    opened = time.monotonic()
    text += process.stdout.read()
    return Outcome(process.wait(), text, time.monotonic() - start, time.monotonic() - opened)


def on_simulator(language, ports):
    start = time.monotonic()
    with running(*FORWARDERS[language], *ports) as forwarder:
        return outcome_of(forwarder, start)


def on_virtio(language, back_end, fault, directory):
    start, environment = time.monotonic(), {**os.environ, "TMPDIR": directory}
    with running(back_end, fault, stdin=subprocess.PIPE, env=environment) as device:
        address = device.stdout.readline().strip()
        with running(*FORWARDERS[language], "sim:gen=64,step=1", address) as forwarder:
            if fault in SURVIVED:
                assert device.stdout.readline() == "survived\n"
                forwarder.send_signal(signal.SIGINT)
            return outcome_of(forwarder, start)


def into_paused_pipe(language, kind, frames):
    start = time.monotonic()
    ports = f"sim:gen=1004,count={frames}", f"{kind}:tx=-"
    with running(*FORWARDERS[language], *ports, stderr=subprocess.PIPE, text=False) as forwarder:
        forwarder.stderr.readline()
        time.sleep(7)
        capture, said = forwarder.communicate(timeout=120)
    text = f"{said.decode()}{(len(capture) - 24) / 1016} frames were read"
    return Outcome(forwarder.returncode, text, time.monotonic() - start, 0)


# The first is held up while it sends, the second only at its end.
PIPES = [(kind, frames) for kind in ("pcap", "sim") for frames in (FRAMES, 150)]


def build_back_end():
    command = "cargo", "build", "--locked", "--example=faulty-back-end", "--message-format=json"
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(lines.splitlines()[-2])["executable"]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    back_end, directory = build_back_end(), tmp_path_factory.mktemp("sockets")
    jobs = [(SIMULATED[ports].seconds, ports, on_simulator, [ports]) for ports in SIMULATED]
    jobs += [
        (VIRTIO[name].seconds, name, on_virtio, [back_end, name, directory]) for name in VIRTIO
    ]
    jobs += [(7, pipe, into_paused_pipe, pipe) for pipe in PIPES]
    with ThreadPoolExecutor(48) as pool:
        yield {
            (language, case): pool.submit(run, language, *arguments)
            for _, case, run, arguments in sorted(jobs, key=lambda job: -job[0])
            for language in FORWARDERS
        }


every_language = pytest.mark.parametrize("language", FORWARDERS)


def check(outcome, expected):
    assert outcome.status == expected.status, outcome.text
    for pattern in expected.says:
        assert re.search(pattern, outcome.text), outcome.text
    assert outcome.at_most >= expected.seconds
    assert outcome.at_least < expected.seconds + SLACK
    assert (STALLED in outcome.text) == (STALLED in expected.says)
    assert not re.search("Traceback|panicked|\n    at ", outcome.text)

    def total(counter):
        return sum(map(int, re.findall(rf"{counter} (\d+)", outcome.text)))

    left = total(", sent") + total("tx_full") + total("discarded")
    assert total("total: received") == left, outcome.text


@every_language
@pytest.mark.parametrize("ports", SIMULATED, ids=" ".join)
def test_fault_of_the_simulated_nic(outcomes, language, ports):
    check(outcomes[language, ports].result(), SIMULATED[ports])


@every_language
@pytest.mark.parametrize("fault", VIRTIO)
def test_fault_of_a_virtio_device(outcomes, language, fault):
    check(outcomes[language, fault].result(), VIRTIO[fault])


@every_language
@pytest.mark.parametrize(("kind", "frames"), PIPES)
def test_source_that_can_wait_does_so_for_a_reader_that_pauses(outcomes, language, kind, frames):
    expected = Expected(0, [f"\n{frames}.0 frames were read"], 7)
    check(outcomes[language, (kind, frames)].result(), expected)


@pytest.mark.parametrize("output", ["sim:fault=tx-stall@1000", "pcap:tx=pipe", "sim:tx=pipe"])
def test_ctrl_c_takes_under_100_ms_while_the_output_stands_still(forwarder, output, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    def time_to_totals():
        unread = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        with running(*forwarder, "sim:gen=1004", output, cwd=tmp_path) as process:
            process.stdout.readline()
            time.sleep(0.3)
            start = time.monotonic()
            process.send_signal(signal.SIGINT)
            totals = next(line for line in process.stdout if f"[{output}] total" in line)
            seconds = time.monotonic() - start
            status = process.wait(60)
        with open(unread, "rb") as pipe:
            written = (len(pipe.read() or b"") - 24) // 1016
        if "tx_abandoned" not in totals:
            # The signal came before the output stood still, so all that was sent has left.
            sent = int(re.search(r"sent (\d+)", totals)[1])
            assert status == 0 and (sent == written if "pipe" in output else sent <= 1000), totals
            return math.inf
        sent, abandoned = map(int, re.search(r"sent (\d+).*tx_abandoned (\d+)", totals).groups())
        if "pipe" in output:
            assert (status, sent - abandoned) == (1, written)
        else:
            assert status == 0
        return seconds

    # A busy machine can make any one try late, but none early.
    assert any(time_to_totals() < 0.1 for _ in range(30))
