"""The router, firewall and NAT of examples/, unmodified: Python and Node against Rust and dpkt.

Each runs on one core between two stepped 82599s, which replay a trace of 64-byte frames each and
time the program between their steps, driver included. First, what it sends is compared byte for
byte with what the dpkt version makes; in the timed runs, it is counted.
"""

import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

import dpkt  # type: ignore[import-untyped]
import workloads
from ixgbe import CORE, numbers
from results import ROOT, WORK, Row, compare, interleave
from workloads import FLOWS, FRAMES, OWN_MACS, ROUTES, WARM_UP, Workload

ROUNDS = 7
#: For rows that have no target, or are far from it.
FEW_ROUNDS = 3
#: Frames into each port in a timed run.
TIMED = 32 * FRAMES
FOLDER = WORK / "scripts"
LINE_RATE = 14.88
#: How many times Rust's cost each may have at batch 256.
LIMITS = {"rust": None, "jit": 1.3, "columns": 2, "node": 2.5, "packets": None}
DPKT_RATIO = 30
LOAD_SECONDS, LOAD_MEGABYTES = 5, 300
#: The smallest thing that V8 allocates, in bytes.
BOXED_NUMBER = 16
TITLES = {"router": "Router", "rules": "Rules", "firewall": "Firewall", "nat": "NAT"}
NAMES = {
    "rust": "Rust",
    "jit": "Python, `@ixy.jit`",
    "columns": "Python, columns",
    "node": "Node",
    "packets": "Python, packets",
}


def command(speed: str, example: str) -> list[str]:
    if speed == "rust":
        return [f"{ROOT}/target/release/{example}"]
    if speed == "node":
        return ["node", f"{ROOT}/examples/node/{example}.mjs"]
    return [sys.executable, f"{ROOT}/examples/python/{example}.py", "--speed", speed]


class Contest:
    """A workload's files, and what must come of them."""

    def __init__(self, name: str, workload: Workload) -> None:
        self.workload, self.folder = workload, FOLDER / name
        self.folder.mkdir(exist_ok=True)
        (self.folder / "file").write_text(workload.file)
        for port, trace in enumerate(workload.traces):
            with (self.folder / f"rx{port}.pcap").open("wb") as file:
                dpkt.pcap.Writer(file).writepkts((0, frame) for frame in trace)
        self.arrivals = [
            (frame, port)
            for pair in zip(*workload.traces, strict=True)
            for port, frame in enumerate(pair)
        ]
        function = self.in_dpkt = workload.in_dpkt()
        self.expected = sorted(filter(None, (function(*arrival) for arrival in self.arrivals)))
        # With the flows of the first pass known, more may get through.
        self.sent_later = sum(function(*arrival) is not None for arrival in self.arrivals)

    def run(self, speed: str, options: str, *flags: str) -> str:
        ports = [
            f"sim:step=1,rx=rx{port}.pcap,mac={mac.hex(':')},{options.format(port)}"
            for port, mac in enumerate(OWN_MACS)
        ]
        program, *rest = command(speed, self.workload.example)
        words = ["taskset", "-c", CORE, program, *flags, *rest]
        words += self.workload.arguments.format(*ports, file="file").split()
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, timeout=300)
        if done.returncode != 0:
            sys.exit(f"{' '.join(words)} went wrong:\n{done.stdout}{done.stderr}")
        return done.stdout

    def verify(self, speed: str) -> None:
        self.run(speed, "tx=tx{}.pcap")
        sent = []
        for port in (0, 1):
            with (self.folder / f"tx{port}.pcap").open("rb") as file:
                sent += [(port, frame) for _, frame in dpkt.pcap.Reader(file)]
        ours, theirs = (
            [row for row in rows if workloads.counts(row[1])]
            for rows in (sorted(sent), self.expected)
        )
        if ours != theirs or len(ours) < FRAMES:
            sys.exit(f"the {self.workload.example} ({speed}) sends other frames than dpkt's")

    def nanoseconds(self, speed: str, batch: int) -> float:
        # V8 compiles for up to a second on the one core, which must stay under half of the run.
        count = {"packets": TIMED // 8, "node": 4 * TIMED}.get(speed, TIMED)
        output, passes = self.run(speed, f"{batch=},{count=}"), 2 * count // len(self.arrivals)
        sent = sum(numbers(r"sent (\d+) packets", output))
        expected = len(self.expected) + (passes - 1) * self.sent_later
        if abs(sent - expected) > 2 * WARM_UP:
            sys.exit(f"expected {expected} packets of the {speed} version:\n{output}")
        return statistics.mean(numbers(r"([\d.]+) ns", output))

    def nanoseconds_in_dpkt(self) -> float:
        """Its function alone, with neither receiving nor sending."""
        function, samples = self.in_dpkt, []
        for first in range(0, len(self.arrivals), 8 * 256):
            start = time.perf_counter_ns()
            for frame, port in self.arrivals[first : first + 256]:
                function(frame, port)
            samples.append((time.perf_counter_ns() - start) / 256)
        return statistics.median(samples)

    def garbage(self) -> float:
        """The bytes that Node allocates for a packet, after its start."""

        def collections(count: int) -> int:
            flags = "--trace-gc", "--min-semi-space-size=1", "--max-semi-space-size=1"
            return self.run("node", f"batch=256,{count=}", *flags).count("Scavenge")

        # One more, for the part of a megabyte that was not yet collected.
        return (max(0, collections(2 * TIMED) - collections(TIMED)) + 1) * 2**20 / (2 * TIMED)


def contest(name: str, workload: Workload, speeds: list[str]) -> list[Row]:
    rig = Contest(name, workload)
    for speed in speeds:
        rig.verify(speed)

    row, rows = functools.partial(compare, medium="simulated", unit="ns/packet", pick=min), []
    # Only batch 256 has targets, and each start of a compiled function takes seconds.
    for batch, rounds in (256, ROUNDS), (32, FEW_ROUNDS):
        contenders: dict[str, Callable[[], float]] = {"dpkt": rig.nanoseconds_in_dpkt}
        contenders |= {speed: functools.partial(rig.nanoseconds, speed, batch) for speed in speeds}
        costs = interleave(contenders, rounds)
        for speed in speeds:
            label, ours = f"{name}-{speed}-{batch}", costs[speed]
            if speed == "packets":
                target = DPKT_RATIO if batch == 256 else None
                rows.append(row(label, ours, costs["dpkt"], peer_name="dpkt", target=target))
            elif limit := LIMITS[speed]:
                share = 1 / limit if batch == 256 else None
                rows.append(row(label, ours, costs["rust"], peer_name="Rust", target=share))
            rates = sorted(1000 / cost for cost in ours)
            rate, spread = rates[-1], (rates[0] / LINE_RATE, rates[-1] / LINE_RATE)
            figures = rate, LINE_RATE, "10 Gbit/s", "Mpps", rate / LINE_RATE, spread
            rows.append(Row(f"{label}-rate", "simulated", *figures, None))
    if "node" in speeds:
        sizes, peer = ([rig.garbage()], [BOXED_NUMBER]), "a boxed number"
        rows.append(row(f"{name}-node-garbage", *sizes, unit="B/packet", peer_name=peer, target=1))
    return rows


def tenfold(name: str, make: Callable[[int], Workload], usual: int) -> list[Row]:
    """The Rust version with ten times as much in its table, against itself."""
    rigs = {size: Contest(f"{name}-{size}", make(size)) for size in (10 * usual, usual)}
    rigs[10 * usual].verify("rust")
    runs = {size: functools.partial(rig.nanoseconds, "rust", 256) for size, rig in rigs.items()}
    large, small = interleave(runs, ROUNDS).values()
    row = functools.partial(compare, medium="simulated", unit="ns/packet", pick=min)
    return [row(name, large, small, peer_name="a tenth")]


def load(speed: str) -> tuple[float, float]:
    """The seconds and megabytes that a whole router takes to start on its routes and end."""
    arguments = workloads.ROUTER_ARGUMENTS.format("pcap:", "pcap:", file=FOLDER / "file").split()
    # A child's peak counts the memory that it was forked with, so a small process starts it.
    measure = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); "
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss, 'KiB')"
    words, start = (
        [sys.executable, "-c", measure, *command(speed, "router"), *arguments],
        time.monotonic(),
    )
    output = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.monotonic() - start, numbers(r"(\d+) KiB", output)[0] * 1024 / 1e6


def million_routes(speeds: list[str]) -> list[Row]:
    routes = workloads.random_routes(1_000_000, workloads.INTERNET)
    (FOLDER / "file").write_text(workloads.routes_text(routes))
    row, rows = functools.partial(compare, medium="simulated", peer_name="limit", target=1), []
    contenders = {speed: functools.partial(load, speed) for speed in speeds}
    for speed, runs in interleave(contenders, FEW_ROUNDS).items():
        (seconds, sizes), name = zip(*runs, strict=True), f"million-routes-{speed}"
        rows.append(row(f"{name}-time", seconds, FEW_ROUNDS * [LOAD_SECONDS], unit="s"))
        rows.append(row(f"{name}-memory", sizes, FEW_ROUNDS * [LOAD_MEGABYTES], unit="MB"))
    return rows


def measure() -> list[Row]:
    """SPEEDS=jit,node and FUNCTIONS=router,rules in the environment pick some only."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    picked = os.environ.get("SPEEDS", ",".join(LIMITS)).split(",")
    speeds = [speed for speed in LIMITS if speed == "rust" or speed in picked]
    stateful = [speed for speed in speeds if speed != "columns"]
    parts: dict[str, Callable[[], list[Row]]] = {
        "router": lambda: contest("router", workloads.router(), speeds),
        "rules": lambda: contest("rules", workloads.firewall(stateless=True), speeds),
        "firewall": lambda: contest("firewall", workloads.firewall(stateless=False), stateful),
        "nat": lambda: contest("nat", workloads.nat(), stateful),
        "tenfold": lambda: [
            *tenfold("router-tenfold-routes", workloads.router, ROUTES),
            *tenfold("firewall-tenfold-flows", functools.partial(workloads.firewall, False), FLOWS),
        ],
        "million": lambda: million_routes([speed for speed in stateful if speed != "jit"]),
    }
    names = os.environ.get("FUNCTIONS", ",".join(parts)).split(",")
    return [row for name in names for row in parts[name]()]


def markdown(lines: list[list[str]]) -> str:
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def speed_table(rows: Mapping[str, Row]) -> str:
    def cell(label: str) -> str:
        if f"{label}-rate" not in rows:
            return ""
        rate, row = f"{rows[f'{label}-rate'].ours:.1f}", rows.get(label)
        if row and row.peer_name == "dpkt":
            return f"{rate} (dpkt / {row.ratio:.0f})"
        return f"{rate} (Rust x {1 / row.ratio:.2f})" if row else rate

    lines = [["Mpps (cost)", "Batch", *TITLES.values()]]
    for batch in "256", "32":
        for speed, name in NAMES.items():
            lines.append([name, batch, *(cell(f"{it}-{speed}-{batch}") for it in TITLES)])
    return markdown(lines)


def size_table(rows: Mapping[str, Row]) -> str:
    lines = [["What", "Takes"]]
    for speed, name in ("rust", "Rust"), ("packets", "Python"), ("node", "Node"):
        seconds, size = (rows[f"million-routes-{speed}-{it}"].ours for it in ("time", "memory"))
        lines.append(
            [f"{name}'s router, to load a million routes", f"{seconds:.1f} s, {size:.0f} MB"]
        )
    for name, title in (
        ("router-tenfold-routes", f"Rust's router, with {10 * ROUTES:,} routes"),
        ("firewall-tenfold-flows", f"Rust's firewall, with {10 * FLOWS:,} flows"),
    ):
        row = rows[name]
        lines.append([title, f"{row.ours:.0f} ns a packet, against {row.peer:.0f} with a tenth"])
    most = max(rows[f"{name}-node-garbage"].ours for name in TITLES)
    lines.append(["Node's examples, of the heap", f"{most:.0f} bytes a packet at most"])
    return markdown(lines)
