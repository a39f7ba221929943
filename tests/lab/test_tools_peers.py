"""The tools against other people's: tcpreplay, tcpdump, tshark, promtool and man."""

import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from capture_files import ethernet, pcap, read
from namespaces import ENVIRONMENT, Namespace, Network, eventually, finish, read_line
from tool_runs import IXY, PATIENCE, run

import ixy

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def host():
    """A namespace with a veth from `a` to `b`, on which the kernel sends nothing of its own."""
    with Network() as cleanup:
        host = Namespace(cleanup, ["unshare", "-n"], as_root=True)
        host.sh(
            "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; ip link set lo up; "
            "ip link add name a up type veth peer name b; ip link set dev b up"
        )
        eventually(lambda: host.sh("ip link").count("state UP") == 2)
        yield host


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stderr
    return done


def tshark(path, *fields):
    """It fails on a file that is cut short."""
    options = ["ip.check_checksum", "udp.check_checksum", "frame.generate_md5_hash"]
    words = [f"-o{option}:TRUE" for option in options] + [f"-e{field}" for field in fields]
    lines = output_of("tshark", "-n", "-r", path, "-Tfields", *words).stdout.splitlines()
    return [line.split("\t") for line in lines]


@pytest.mark.parametrize(
    ("kind", "name", "how"),
    [("packet", "out.pcap", signal.SIGINT), ("xdp", "out.pcapng", signal.SIGTERM)],
)
def test_tshark_reads_back_what_tcpreplay_sent(host, tmp_path, kind, name, how):
    sent, out = tmp_path / "sent.pcap", tmp_path / name
    # Fewer than the ring holds, so that none is lost even if the dump gets no time at all.
    sent.write_bytes(pcap(ethernet(*random.Random(1).choices(range(60, 1515), k=3000))))
    dump = host.start(IXY, "dump", f"{kind}:b", "-w", out)
    assert "AF_" in read_line(dump)
    finish(host.start("tcpreplay", "--quiet", "--topspeed", "--intf1=a", sent))
    dump.send_signal(how)
    assert "wrote 3000 frames; dropped 0 at the port and 0 at the output" in finish(dump)
    fields = ["frame.len", "frame.md5_hash"]
    assert tshark(out, *fields) == tshark(sent, *fields)


def test_pktgen_holds_its_rate_for_ten_seconds_and_tshark_finds_its_checksums_right(host, tmp_path):
    rate, count, out = 1000, 10_000, tmp_path / "out.pcap"
    tcpdump = host.start("tcpdump", "-Zroot", "-B65536", "-ib", f"-c{count}", "-w", out)
    assert b"listening on b" in tcpdump.stderr.readline()
    options = f"--rate {rate}pps --count {count} --size imix --flows 500 --dst-ip 192.0.2.0/24"
    finish(host.start(IXY, "pktgen", "packet:a", *options.split()))
    finish(tcpdump)
    good = ["1", "1"]
    assert tshark(out, "ip.checksum.status", "udp.checksum.status") == [good] * count

    # A loaded machine makes some frames late. Each second's most punctual one shows the pace.
    offsets = [frame.nanos / 1e9 - number / rate for number, frame in enumerate(read(out))]
    punctual = [min(offsets[first : first + rate]) for first in range(0, count, rate)]
    assert max(punctual) - min(punctual) < 0.01 * 9


def test_latency_measures_a_forwarder_between_two_veths(host):
    host.sh("ip link add name c up type veth peer name d; ip link set dev d up")
    eventually(lambda: host.sh("ip link").count("state UP") == 4)
    assert "AF_" in read_line(host.start(IXY, "fwd", "packet:b", "packet:c", "--duration", "2m"))
    report = host.sh(f"{IXY} latency packet:a packet:d --count 400 --timeout 30s")
    assert "sent 400, received 400, lost 0 (0.000%), reordered" in report


def test_promtool_accepts_the_metrics_whatever_a_port_is_called():
    names = ['sim:cable="a\\b"\n{é}', "pcap:", "pcap:"]
    ports = [ixy.open(name) for name in names]
    ports[2].close()
    with ixy.serve_metrics(0, ports) as server:
        page = output_of("curl", "--silent", "--fail", "--noproxy", "*", server.url).stdout
    check = [ROOT / "target/lab/promtool", "check", "metrics"]
    assert output_of(*check, input=page).stderr == ""
    unescaped = page.replace('\\"', '"')
    assert subprocess.run(check, input=unescaped, text=True, capture_output=True).returncode != 0


def test_man_formats_the_page_without_a_warning():
    page = output_of("man", "--warnings", "-l", "-", input=run("man").stdout)
    assert page.stderr == "" and "ixy dump sim:gen=64 -w out.pcap --count 1000" in page.stdout


def isolated(command, folder, **options):
    """Runs where every TCP port is free, and `ixy` is the one that was built."""
    path = f"{Path(IXY).parent}:{ENVIRONMENT['PATH']}"
    plain = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    unshare = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return output_of(*unshare, *command, cwd=folder, env={**plain, "PATH": path}, **options).stdout


@pytest.mark.parametrize("tool", ["", "fwd", "pktgen", "dump", "top", "trace", "latency", "man"])
def test_examples_of_the_help_run(tool, tmp_path):
    (tmp_path / "in.pcap").write_bytes(pcap(ethernet(60, 200)))
    examples = re.search(r"Examples:\n((?:  .*\n)+)", run(*tool.split(), "--help").stdout)[1]
    assert isolated(["bash", "-eo", "pipefail", "-c", examples], tmp_path)


@pytest.mark.parametrize("name", ["command", "metrics"])
def test_code_of_the_pages_prints_what_its_comments_say(name, tmp_path):
    page = (ROOT / f"docs/reference/{name}.md").read_text()
    blocks = re.findall(r"```(sh|python|js)\n(.*?)```", page, re.S)
    assert len(blocks) >= 3
    for language, code in blocks:
        command, folder = {
            "sh": (["bash", "-eo", "pipefail", "-c"], tmp_path),
            "python": ([sys.executable, "-c"], tmp_path),
            "js": (["node", "--input-type=module", "--eval"], ROOT),
        }[language]
        output, shown = (
            isolated([*command, code], folder),
            re.findall(r"^(?:#|//) (.*)", code, re.M),
        )
        assert shown and all(line in output for line in shown), output


def test_guide_to_debugging_finds_the_wrong_rule():
    page = (ROOT / "docs/guides/debugging.md").read_text()
    shell, *steps = re.findall(r"```sh\n(.*?)```", page, re.S)
    code = "".join(steps)
    # The guide's pauses are for people. Its namespaces, files and processes end with this one.
    code = re.sub(
        r"^sleep 2", "until ixy top $firewall -c1 >/dev/null; do sleep 0.1; done", code, flags=re.M
    )
    code = code.replace(
        "sleep 0.5", "until grep -q ixy-watch /proc/$firewall/maps; do sleep 0.1; done"
    )
    private = "mount -t tmpfs tmp /mnt\n" + code.replace("/tmp/", "/mnt/")
    output = isolated(["unshare", "-pf", "--mount-proc", "bash", "-c", shell], ROOT, input=private)
    assert [line for line in re.findall(r"^# (.*)", code, re.M) if line not in output] == [], output
