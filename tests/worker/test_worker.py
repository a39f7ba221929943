"""One worker lies under every language, so all must behave alike.

Each has a program, `scenario WORKERS FLAGS PORT...`. It opens the ports with a queue for each
worker, prints the URL of its metrics, runs until SIGTERM or the end of its sources, closes the
ports and prints the summary. A failure goes to standard error, and makes its status other than 0.

Its function obeys the letter in byte 42 of each frame, whose argument is byte 43:

    S  send to that port             C  send a copy to that port, and pass
    D  drop                          N  add that much to the counter `seen`, and pass
    R  drop as `not "wanted"`        H  hand over to that worker, which lets it pass
    F  flood                         L  defer; the slow path sends to that port
    E  fail with "the scenario fails"

To pass is to write the worker's index into byte 44, and to send to port 1.

With `timers` among the flags, two timers send port 1 a frame of 60 letters: `f` every 10 ms and `s`
every 50. With `tolerant`, a packet on which the function fails is dropped.
"""

import contextlib
import os
import random
import re
import signal
import struct
import subprocess
import time
import urllib.request
from collections import Counter
from pathlib import Path

import pytest
from capture_files import EPOCH, pcap, read, whole
from forwarders import FORWARDERS, ROOT

HERE = Path(__file__).parent
PYTHON = [FORWARDERS["python"][0], f"{HERE}/scenario.py"]
SCENARIOS = {
    "rust": [f"{ROOT}/target/release/worker-scenario"],
    "c": [f"{ROOT}/target/tests/worker/scenario"],
    "python": [*PYTHON, "packets"],
    "columns": [*PYTHON, "columns"],
    "jit": [*PYTHON, "jit"],
    "node": ["node", f"{HERE}/scenario.mjs"],
}
ORDER = 42


@pytest.fixture(params=SCENARIOS)
def language(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


def frames_of(orders):
    """A UDP frame for each order, such as "S1", in 64 flows and numbered from 0."""
    head = bytes.fromhex("020000000002 020000000001 0800 4500 002e 0000 0000 4011 0000")
    frames = []
    for number, order in enumerate(orders):
        flow = struct.pack(">4s4sHHHH", b"\n\0\0\1", b"\n\0\0\2", 1000 + number % 64, 9, 26, 0)
        payload = struct.pack(">cBBI11x", order[0].encode(), int(order[1:] or 0), 0, number)
        frames.append(whole(head + flow + payload, EPOCH + 1000 * number))
    return frames


def capture(orders, name="in.pcap"):
    Path(name).write_bytes(pcap(frames_of(orders)))
    return name


def number_of(frame):
    return int.from_bytes(frame.data[ORDER + 3 : ORDER + 7], "big")


def numbers_in(name):
    return [number_of(frame) for frame in read(Path(name))]


@contextlib.contextmanager
def started(language, *ports, workers=1, flags="-"):
    command = [*SCENARIOS[language], str(workers), flags, *ports]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            # Unbuffered, since `communicate` would miss what was read ahead.
            process.url = process.stdout.buffer.raw.readline().decode().strip()
            assert process.url.startswith("http://"), process.stderr.read()
            yield process
        finally:
            process.kill()


def finish(process, fails=False):
    summary, errors = process.communicate(timeout=120)
    assert (process.returncode != 0) == fails, summary + errors
    assert process.returncode >= 0, errors
    return summary, errors


def run(language, *ports, fails=False, **options):
    with started(language, *ports, **options) as process:
        return finish(process, fails)


def metric(process, series):
    """The sum of the series whose lines match."""
    with urllib.request.urlopen(process.url, timeout=60) as page:
        return sum(map(int, re.findall(rf"^ixy_{series}.* (\d+)$", page.read().decode(), re.M)))


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_until_stuck(process):
    """Until the scenario has sent something, and then nothing for a while."""
    counts = [0] * 5
    wait_until(
        lambda: counts.append(metric(process, "tx_packets_total")) or 0 < counts[-1] == counts[-5]
    )


@contextlib.contextmanager
def unread_pipe(name):
    os.mkfifo(name)
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        os.set_blocking(pipe.fileno(), True)
        yield pipe


def mixed(count):
    kinds = ["S0", "S1", "S2", "D", "R", "F", "L1", "L2", "C1", "C2", "N3"]
    rng = random.Random(count)
    # Runs of one kind too, so that whole batches go one way.
    return [rng.choice(kinds) for _ in range(count)] + [kind for kind in kinds for _ in range(600)]


def expected_on(port, orders):
    """A batch's copies leave first, then its packets, and then those that it deferred."""
    numbers = []
    for start in range(0, len(orders), 256):
        batch = list(enumerate(orders[start : start + 256], start))
        passes = "CN" if port == 1 else ""
        numbers += [n for n, order in batch if order == f"C{port}"]
        numbers += [
            n for n, order in batch if order == f"S{port}" or order[0] in passes + "F" * (port > 0)
        ]
        numbers += [n for n, order in batch if order == f"L{port}"]
    return numbers


def test_frames_leave_in_one_order_with_their_times(language):
    orders = mixed(3000)
    summary, _ = run(
        language, f"pcap:rx={capture(orders)},tx=0.pcap", "pcap:tx=1.pcap", "pcap:tx=2.pcap"
    )
    frames = frames_of(orders)
    for port in range(3):
        assert read(Path(f"{port}.pcap")) == [frames[n] for n in expected_on(port, orders)]
    assert f'drops by reason: not "wanted" {orders.count("R")}\n' in summary
    assert f"discarded {orders.count('R') + orders.count('D')}\n" in summary
    assert f"counters: seen {3 * orders.count('N3')}" in summary


def test_every_way_of_sending_waits_for_a_slow_reader(language):
    orders = mixed(20_000)
    ports = f"pcap:rx={capture(orders)}", "pcap:tx=pipe", "pcap:tx=2.pcap"
    with unread_pipe("pipe") as pipe, started(language, *ports) as process:
        wait_until_stuck(process)
        assert metric(process, "rx_packets_total") < len(orders)
        Path("1.pcap").write_bytes(pipe.read())
        finish(process)
    assert numbers_in("1.pcap") == expected_on(1, orders)
    assert numbers_in("2.pcap") == expected_on(2, orders)


def test_source_that_waits_holds_up_no_other(language):
    first, second = capture(["S1"] * 20_000), capture(["S0"] * 20_000, "other.pcap")
    ports = f"pcap:rx={first},tx=0.pcap", "pcap:tx=pipe", f"pcap:rx={second}"
    with unread_pipe("pipe") as pipe, started(language, *ports) as process:
        wait_until(lambda: metric(process, 'tx_packets_total{port="pcap:rx=in') == 20_000)
        Path("1.pcap").write_bytes(pipe.read())
        finish(process)
    assert numbers_in("0.pcap") == numbers_in("1.pcap") == list(range(20_000))


def test_live_source_drops_and_counts_what_finds_no_room(language):
    source = f"sim:rx={capture(mixed(100))},rate=0.05,count=100000000"
    with unread_pipe("pipe") as pipe, started(language, source, "pcap:tx=pipe", "pcap:") as process:
        wait_until(lambda: metric(process, 'tx_full_total{port="pcap:tx=pipe') > 3000)
        process.terminate()
        pipe.read()
        finish(process)


@pytest.mark.parametrize("source", ["sim:cable=idle", "pcap:rx=in.pcap,count=10000000000"])
def test_timers_come_first_and_keep_their_periods_idle_or_busy(language, source):
    capture(["S1"] + ["D"] * 100_000)
    began = time.monotonic()
    with started(language, source, "pcap:tx=1.pcap", flags="timers") as process:
        wait_until(lambda: metric(process, "tx_bytes_total") >= 60 * 40)
        time.sleep(0.2)
        process.terminate()
        finish(process)
    seconds = time.monotonic() - began
    letters = "".join(chr(frame.data[0]) for frame in read(Path("1.pcap")))
    assert letters.startswith("fs")
    assert 2 <= letters.count("s") <= seconds / 0.05 + 1
    assert letters.count("s") <= letters.count("f") <= seconds / 0.01 + 1


def test_failing_queue_ends_the_run_after_the_others_have_sent(language):
    orders = ["S1", "S2"] * 100_000
    ports = f"pcap:rx={capture(orders)}", "pcap:tx=/dev/full", "pcap:tx=2.pcap"
    summary, errors = run(language, *ports, fails=True)
    assert "/dev/full" in errors
    received = int(re.search(r"received (\d+)", summary)[1])
    assert 0 < received < len(orders)
    assert numbers_in("2.pcap") == list(range(1, received, 2))


def test_stop_ends_a_wait_for_room_and_counts_what_was_left(language):
    ports = f"pcap:rx={capture(['S1', 'L1'] * 20_000)}", "pcap:tx=pipe"
    with unread_pipe("pipe") as pipe, started(language, *ports) as process:
        wait_until_stuck(process)
        received = metric(process, "rx_packets_total")
        process.send_signal(signal.SIGTERM)
        # Reading sooner would make room.
        with contextlib.suppress(OSError):
            wait_until(lambda: metric(process, "tx_full_total") > 0)
        pipe.read()
        summary, _ = process.communicate(timeout=120)
    sent, dropped = map(int, re.findall(r"sent (\d+) packets .* dropped (\d+)", summary)[1])
    assert dropped > 0
    assert sent + dropped == received


def test_stop_is_seen_while_a_port_drops_all_that_arrives(language):
    Path("long.pcap").write_bytes(pcap([whole(bytes(100))] * 1000))
    with started(language, "pcap:rx=long.pcap,mtu=68,count=100000000000", "pcap:") as process:
        wait_until(lambda: metric(process, "rx_oversize_total") > 100_000)
        process.terminate()
        finish(process)


@pytest.mark.parametrize(
    ("order", "cause"), [("E", "the scenario fails"), ("S9", "no queue 9"), ("H5", "worker 5")]
)
def test_mistake_of_the_function_ends_the_run(language, order, cause):
    orders = ["S1"] * 300 + [order] + ["S1"] * 300
    _, errors = run(language, f"pcap:rx={capture(orders)}", "pcap:tx=1.pcap", fails=True)
    assert cause in errors
    assert numbers_in("1.pcap") == list(range(256))


def test_tolerant_run_drops_and_counts_the_packets_on_which_the_function_fails(language):
    orders = ["S1"] * 512 + ["E"] * 256 + ["S1"] * 100
    ports = f"pcap:rx={capture(orders)}", "pcap:tx=1.pcap"
    summary, errors = run(language, *ports, flags="tolerant")
    assert numbers_in("1.pcap") == [n for n, order in enumerate(orders) if order == "S1"]
    assert "function failed 256" in summary
    assert errors.count("dropping the packets on which the function fails") == 1


def test_workers_hand_over_and_count_exactly(language):
    orders = [random.Random(n).choice(["H0", "H1", "H2", "N2", "R"]) for n in range(20_000)]
    summary, _ = run(language, f"sim:rx={capture(orders)}", "sim:tx=1.pcap", workers=3)
    frames = read(Path("1.pcap"))
    assert sorted(map(number_of, frames)) == [n for n, order in enumerate(orders) if order != "R"]
    streams = {}
    for frame in frames:
        number, worker = number_of(frame), frame.data[ORDER + 2]
        assert orders[number] in ("N2", f"H{worker}")
        streams.setdefault((number % 64, orders[number], worker), []).append(number)
    assert all(numbers == sorted(numbers) for numbers in streams.values())
    assert len({worker for _, order, worker in streams if order == "N2"}) == 3
    counts = Counter(orders)
    assert f'not "wanted" {counts["R"]}\n' in summary
    assert f"counters: seen {2 * counts['N2']}" in summary


def test_reasons_and_counters_are_in_the_metrics_and_workers_are_pinned(language):
    source = f"sim:rx={capture(['R', 'N5', 'D'] * 1000)}"
    with started(language, source, "sim:", "sim:cable=idle", workers=2) as process:
        wait_until(lambda: metric(process, 'counter_total{name="seen"}') == 5000)
        wait_until(lambda: metric(process, r'drops_total{.*reason="not \\"wanted\\""') == 1000)
        threads = map(int, os.listdir(f"/proc/{process.pid}/task"))
        cores = [min(own) for own in map(os.sched_getaffinity, threads) if len(own) == 1]
        process.terminate()
        finish(process)
    if len(os.sched_getaffinity(0)) > 1:
        assert sorted(set(cores)) == sorted(os.sched_getaffinity(0))[-2:]


@pytest.mark.parametrize(("order", "cause"), [("E", "the scenario fails"), ("S9", "no queue 9")])
def test_failure_of_one_worker_ends_all(language, order, cause):
    source = f"sim:rx={capture(['S1'] * 999 + [order] + ['S1'] * 999)}"
    _, errors = run(language, source, "sim:", "sim:cable=idle", workers=3, fails=True)
    assert cause in errors
