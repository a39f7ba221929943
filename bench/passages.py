"""The passages of the README and the docs that hold figures, in Markdown. pages.py calls these."""

import fnmatch
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from contenders import LANGUAGES, output_of
from functions import ROWS, row_name
from latency import OFFERED, PERCENTILES
from programs import SPEEDS
from results import Row

Rows = Mapping[str, Row]

IXGBE = {
    "ixgbe-32": "Rust, batch 32",
    "ixgbe-8": "Rust, batch 8",
    "ixgbe-1": "Rust, batch 1",
    "ixgbe-256": "Rust, batch 256",
    "ixgbe-32-physical": "Batch 32, pages not contiguous",
    "ixgbe-32-cross-core": "Batch 32, frames from the other core",
    "ixgbe-32-dram": "Batch 32, frames from DRAM",
    "ixgbe-32-1500": "Batch 32, frames of 1500 bytes",
    "ixgbe-32-8-queues": "Batch 32, one thread on eight queues a port",
    "c-32": "C through `libixy.so`, batch 32",
    "node-256": "Node, a function of a packet, batch 256",
    "python-256": "Python, a call a batch of 256",
    "python-jit-32": "Python, a compiled function of a packet, batch 32",
}
#: By workload.
FUNCTIONS = {
    "router": "Router, 1,000,000 routes",
    "router-small": "Router, 10,000 routes",
    "ipv6": "Router, 200,000 IPv6 routes",
    "rules": "Stateless firewall, 10,000 rules",
    "rules-small": "Stateless firewall, 16 rules",
    "firewall": "Stateful firewall, 1,000,000 flows",
    "firewall-small": "Stateful firewall, 4,096 flows",
    "nat": "NAT, 4,096 flows",
}
#: The headline's speeds, each with its forwarder's row.
HEADLINE = {"rust": "ixgbe-32", "c": "c-32", "jit": "python-jit-32", "node": "node-256"}
VIRTIO = {
    "virtio-in-order": "Packed, in order",
    "virtio-any-order": "Packed, any order",
    "virtio-split-in-order": "Split, in order",
    "virtio-split-any-order": "Split, any order",
}
MEMIF = {"memif-client": "As the client", "memif-server": "As the server"}
VETH = {"xdp": "`xdp:` (copy mode) and `af_xdp`", "packet": "`packet:` and `af_packet`"}


def table(head: Sequence[str], body: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *body)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def figure(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{value:,.0f}" if value >= 99.95 or value == 0 else f"{value:#.3g}"


def outcome(row: Row) -> list[str]:
    return [f"{row.ratio:.2f}", "{:.2f} to {:.2f}".format(*row.spread)]


def rows(measured: Rows, *patterns: str) -> str:
    """Any rows, picked by shell patterns."""
    picked = [measured[n] for p in patterns for n in fnmatch.filter(measured, p) or [p]]
    body = [
        [
            f"`{r.name}`",
            f"{figure(r.ours)} {r.unit}",
            f"{figure(r.peer)} ({r.peer_name})",
            *outcome(r),
        ]
        for r in picked
    ]
    return table(["Row", "ixy", "Peer", "Ratio", "Spread"], body)


def against_dpdk(measured: Rows, comparison: str) -> str:
    labels = {"ixgbe": IXGBE, "virtio": VIRTIO, "memif": MEMIF, "veth": VETH}[comparison]
    picked = [(measured[name], label) for name, label in labels.items()]
    body = [
        [f"`{r.name}`", label, figure(r.ours), figure(r.peer), *outcome(r)] for r, label in picked
    ]
    return table(["Row", "Workload", "ixy", "DPDK", "Ratio", "Spread"], body)


def headline(measured: Rows) -> str:
    lines = {
        FUNCTIONS[workload]: [row_name(workload, speed) for speed in HEADLINE]
        for workload in ("router", "ipv6", "rules", "firewall")
    }
    lines["Forwarder"] = [*HEADLINE.values()]
    body = [
        [label, *(f"{measured[name].ratio:.1f}" for name in names)]
        for label, names in lines.items()
    ]
    return table(["Simulated", *(SPEEDS[speed] for speed in HEADLINE)], body)


def function_costs(measured: Rows) -> str:
    body = []
    for workload, label in FUNCTIONS.items():
        names, rust = (
            [row_name(workload, it) for it in SPEEDS],
            measured[row_name(workload, "rust")],
        )
        dpdk = figure(rust.peer) if rust.peer_name.startswith("DPDK") else ""
        body.append(
            [label, dpdk, *(figure(measured[it].ours) if it in ROWS else "" for it in names)]
        )
    return table(["Nanoseconds a packet", "DPDK", *SPEEDS.values()], body)


def machine(_: Rows) -> str:
    cpus = re.findall(r"model name\s*: (.*)", info := Path("/proc/cpuinfo").read_text())
    kind = "virtual machine" if " hypervisor" in info else "machine"
    vectors = "AVX-512" if " avx512f" in info else "AVX2" if " avx2" in info else "no AVX2"
    dpdk = output_of(["pkg-config", "--modversion", "libdpdk"]).strip()
    rust, node = (output_of([tool, "--version"]).split()[:2][-1] for tool in ("rustc", "node"))
    linux, python = ".".join(platform.release().split(".")[:2]), platform.python_version()
    return (
        f"The figures are from a {kind} with {len(cpus)} cores ({cpus[0]}, {vectors}),\n"
        f"with Linux {linux}, Rust {rust}, Python {python}, Node {node[1:]} and DPDK {dpdk}."
    )


def floor(measured: Rows) -> str:
    cases = {"1": "Batch 1", "32": "Batch 32", "32-cross-core": "From the other core"}
    body = []
    for case, label in (cases | {"32-dram": "From DRAM"}).items():
        least, ours = measured[f"floor-{case}"].ours, measured[f"ixgbe-{case}"]
        body.append([label, *map(figure, (least, ours.ours, ours.peer))])
    return table(["Ticks a packet", "Floor", "ixy", "DPDK"], body)


def above_floor(measured: Rows) -> str:
    """The cost at two batch sizes tells what a batch costs from what a packet does."""
    least, small, large = (measured[name].ours for name in ("floor-32", "ixgbe-32", "ixgbe-256"))
    each_batch = (small - large) / (1 / 32 - 1 / 256)
    return (
        f"At batch 32 ixy is {small - least:.1f} ticks a packet above the floor. Of these,\n"
        f"{each_batch / 32:.1f} are a packet's share of the {each_batch:.0f} that a batch costs, "
        f"and {small - least - each_batch / 32:.1f} are its own."
    )


def bus(measured: Rows) -> str:
    body = []
    for batch in ("1", "8", "32"):
        both = measured[f"tail-stores-{batch}"], measured[f"write-backs-{batch}"]
        body.append([batch, *(figure(count) for row in both for count in (row.ours, row.peer))])
    return table(["Batch", "Tail stores, ixy", "DPDK", "Write-backs, ixy", "DPDK"], body)


def wall_clock(measured: Rows) -> str:
    body = []
    for language, label in LANGUAGES.items():
        rate, start, size = (measured[f"{language}-{x}"] for x in ("wall-clock", "start", "memory"))
        alone = rate.details["alone"]
        limit = "The simulator" if rate.ours < 0.8 * alone else "The forwarder"
        speed = figure(rate.ours), f"{rate.ratio:.0%}", figure(alone), limit
        bare = "".join(f" ({held:.0f} {how})" for how, held in size.details.items())
        body.append([label, *speed, f"{start.ours:.2f} s", f"{size.ours:.0f} MB{bare}"])
    head = ["Forwarder", "Mpps", "Of line rate", "Alone, Mpps", "Limited by", "Start", "Memory"]
    return table(head, body)


def latency(measured: Rows) -> str:
    body = []
    for mpps in OFFERED:
        for language, label in LANGUAGES.items():
            seen = measured[f"{language}-latency-{mpps}"].details
            lost = f"{100 * seen['lost']:.2g}%"
            body.append([f"{mpps} Mpps", label, *(figure(seen[p]) for p in PERCENTILES), lost])
    return table(["Offered", "Forwarder", *PERCENTILES[:-1], "Longest", "Lost"], body)


def pauses(measured: Rows) -> str:
    body = []
    for language, label in LANGUAGES.items():
        seen = measured[f"{language}-latency-{OFFERED[-1]}"].details
        count, longest = seen["collections a second"], seen["longest collection"]
        cells = figure(count), f"{figure(longest)} µs" * (longest > 0)
        body.append([label, *cells, f"{seen['full speed after']:.1f} ms"])
    return table(["Forwarder", "Collections a second", "The longest", "Full speed after"], body)
