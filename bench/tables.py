"""The tables by themselves: what a look-up costs, how fast they change, and what memory they take.

Ours look up one key at a time, without the worker's prefetching, and DPDK's in bulk. Both sides'
answers must add up alike.
"""

import functools
import sys
from collections.abc import Callable, Collection, Mapping

import numpy as np
import workloads
from contenders import SANDBOX, build_own, build_peers, eal_options, numbers, output_of
from passages import figure, table
from programs import ON_ONE_CORE, SPEEDS, example
from results import ROOT, WORK, Row, compare, interleave
from workloads import WORKLOADS, Workload, frames

ROUNDS = 3
OURS = f"{ROOT}/target/release/ixy-bench-tables"
#: Each row's kind of table, its workload, and its words in the manual.
LOOK_UPS = {
    "lookup-routes": ("routes", "router", "1,000,000 IPv4 routes"),
    "lookup-routes-small": ("routes", "router-small", "10,000 IPv4 routes"),
    "lookup-rules": ("rules", "rules", "10,000 rules"),
    "lookup-rules-small": ("rules", "rules-small", "16 rules"),
    "lookup-flows": ("flows", "firewall", "1,000,000 flows, counted"),
    "lookup-flows-small": ("flows", "firewall-small", "4,096 flows, counted"),
}
#: One key may cost twice DPDK's share of a bulk look-up.
LOOK_UP_RATIO = 0.5
CHANGES_A_SECOND, MEGABYTES = 100_000, 300
#: For so many rules, their workload and the most seconds.
REPLACEMENTS = {
    10_000: (WORKLOADS["rules"], 1),
    100_000: (workloads.stateless("rules-large", 100_000, 1 << 17), 10),
}
LOADERS = ["rust", "python", "node"]

limit = functools.partial(compare, medium="simulated", peer_name="limit", target=1)


def write_keys(workload: Workload, kind: str) -> None:
    """Each key is the 16 bytes of a packet from its TTL on. The flows are those that go out."""
    folder = ROOT / workload.folder()
    paths = [folder / f"rx{port}.pcap" for port in ((0,) if kind == "flows" else (0, 1))]
    keys = np.concatenate([frames.read_trace(path)[:, 22:38] for path in paths])
    if kind == "flows":
        keys.tofile(folder / "flows.bin")
    keys[np.random.default_rng(0).integers(len(keys), size=1 << 20)].tofile(folder / "keys.bin")


def look_up(name: str, rounds: int) -> Row:
    kind, workload = LOOK_UPS[name][0], WORKLOADS[LOOK_UPS[name][1]]
    write_keys(workload, kind)
    folder = str(workload.folder())
    commands = [[*ON_ONE_CORE, OURS, kind, folder]] + [
        [SANDBOX, f"{WORK}/dpdk/lookups", layout + kind, folder, *eal_options(512)]
        for layout in workload.layouts
    ]
    runs = {side: functools.partial(output_of, words) for side, words in enumerate(commands)}
    outputs = ["".join(own) for own in interleave(runs, rounds).values()]
    if len({*numbers(r"sum (\d+)", "".join(outputs))}) != 1:
        sys.exit(f"{name}: our answers and DPDK's differ:\n{''.join(outputs)}")
    ours, *peers = (numbers(r"([\d.]+) ns a key", output) for output in outputs)
    row = functools.partial(compare, medium="memory", unit="ns/key", pick=min)
    return row(name, ours, min(peers, key=min), target=LOOK_UP_RATIO)


def under_traffic(what: str, workload: Workload, pattern: str, rounds: int) -> list[float]:
    output = "".join(output_of([OURS, what, str(workload.folder())]) for _ in range(rounds))
    if not any(numbers(r"(\d+) packets meanwhile", output)):
        sys.exit(f"the traffic stood still during {what}:\n{output}")
    return numbers(pattern, output)


def route_changes(name: str, rounds: int) -> Row:
    rates = sorted(under_traffic("change-routes", WORKLOADS["router"], r"(\d+) changes", rounds))
    rate, spread = rates[rounds // 2], (rates[0] / CHANGES_A_SECOND, rates[-1] / CHANGES_A_SECOND)
    figures = rate, CHANGES_A_SECOND, "limit", "changes/s", rate / CHANGES_A_SECOND, spread
    return Row(name, "simulated", *figures, 1)


def replacement(count: int, name: str, rounds: int) -> Row:
    workload, most = REPLACEMENTS[count]
    seconds = under_traffic("replace-rules", workload, r"took ([\d.]+) s", rounds)
    return limit(name, seconds, rounds * [most], unit="s")


def memory(speed: str, name: str, _: int) -> Row:
    """The peak of a whole router that loads a million routes, and ends."""
    router = WORKLOADS["router"]
    arguments = router.arguments.format("pcap:", "pcap:", folder=router.folder()).split()
    # A child's peak counts the memory that it was forked with, so a small process starts it.
    starter = (
        "import resource, subprocess, sys, time; start = time.monotonic(); "
        "subprocess.check_call(sys.argv[1:]); print('took', time.monotonic() - start); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, 'KiB')"
    )
    output = output_of([sys.executable, "-c", starter, *example(speed, "router"), *arguments])
    size, seconds = numbers(r"(\d+) KiB", output)[0] * 1024 / 1e6, numbers(r"took (.+)", output)[0]
    return limit(name, [size], [MEGABYTES], unit="MB", details={"seconds": seconds})


#: What measures each row, given its name and the number of rounds.
ROWS: dict[str, Callable[[str, int], Row]] = {
    **dict.fromkeys(LOOK_UPS, look_up),
    "route-changes": route_changes,
    **{f"replace-{count}-rules": functools.partial(replacement, count) for count in REPLACEMENTS},
    **{f"million-routes-{it}-memory": functools.partial(memory, it) for it in LOADERS},
}


def measure(names: Collection[str] = ROWS, rounds: int = ROUNDS) -> list[Row]:
    build_peers()
    build_own()
    return [ROWS[name](name, rounds) for name in names]


def look_up_table(rows: Mapping[str, Row]) -> str:
    body = [
        [label, figure(rows[name].ours), figure(rows[name].peer), f"{rows[name].ratio:.2f}"]
        for name, (_, _, label) in LOOK_UPS.items()
    ]
    return table(["Nanoseconds a key", "ixy, one at a time", "DPDK, in bulk", "Ratio"], body)


def change_table(rows: Mapping[str, Row]) -> str:
    rate = round(rows["route-changes"].ours, -3)
    body = [["Changing a table of a million routes", f"{rate:,.0f} changes a second"]]
    for count in REPLACEMENTS:
        body.append([f"Replacing {count:,} rules", f"{rows[f'replace-{count}-rules'].ours:.2g} s"])
    for speed in LOADERS:
        row, language = rows[f"million-routes-{speed}-memory"], SPEEDS[speed].split(",")[0]
        takes = f"{row.details['seconds']:.1f} s, {row.ours:.0f} MB"
        body.append([f"Starting the router in {language} on a million routes", takes])
    body.append(["An ageing step, at the 99.9th percentile", f"{rows['ageing-step'].ours:.0f} µs"])
    return table(["What", "Takes"], body)
