"""What only the guest's kernel has: NICs and their drivers, bonds and VLAN interfaces."""

import signal

import pytest
from forwarding import IXY, addresses, cross, forwarding
from guest import Guest, wait_until
from model import Wiring
from peers import bring_up, give_to_linux


@pytest.fixture(scope="module")
def guest():
    """Its IOMMU translates the addresses of port 2, and lets all others pass."""
    with Guest(iommu=True, wiring=[Wiring()] * 5, kernel_arguments=["iommu=pt"]) as guest:
        guest.run(f"echo DMA > /sys/bus/pci/devices/{guest.ports[2].address}/iommu_group/type")
        yield guest


@pytest.fixture(scope="module")
def interfaces(guest):
    names = [give_to_linux(guest, port) for port in guest.ports[:3]]
    guest.run("; ".join(f"ip link set {name} up" for name in names))
    return names


@pytest.mark.parametrize(
    ("source", "hugepages", "mode", "advice"),
    [
        (0, 64, "zero-copy", ""),
        (0, 0, "copy", "not in hugepages"),
        (2, 64, "copy", "boot with iommu=pt"),
    ],
)
def test_frames_cross_linuxs_ixgbe_driver(guest, interfaces, source, hugepages, mode, advice):
    guest.run(f"echo {hugepages} > /proc/sys/vm/nr_hugepages")
    names, (source, sink) = (
        (interfaces[source], interfaces[1]),
        (guest.ports[source], guest.ports[1]),
    )
    ports = " ".join(f"xdp:{name},rx_ring=64,tx_ring=2048,buffers=10240" for name in names)
    with guest.start(f"exec {IXY} fwd {ports}") as fwd:
        fwd.wait_for_output("] AF_XDP")
        for name in names:
            bring_up(guest, name)
        # The NIC's own ring has 512 descriptors, and none may lack a buffer while the program is
        # held up. The rounds take all rings past their ends.
        for size in [64, 1518] * 3:
            sink.clear()
            fwd.send_signal(signal.SIGSTOP)
            source.generate(500, size=size)
            wait_until(lambda: source.report().received == 500, "the NIC to take the frames")
            fwd.send_signal(signal.SIGCONT)
            wait_until(lambda: sink.report().frames == 500, "the frames to cross")
            assert sink.report().faults == 0
        fwd.send_signal(signal.SIGINT)
        done = fwd.wait()
    assert f"({mode} mode, native XDP)" in done.stdout.splitlines()[0]
    assert "received 3000 packets" in done.stdout
    assert advice in done.stderr if advice else "frames are copied" not in done.stderr
    assert source.take_failures() == sink.take_failures() == []


def test_zero_copy_counts_the_frames_that_the_nic_drops(guest, interfaces):
    guest.run("echo 64 > /proc/sys/vm/nr_hugepages")
    name, source = interfaces[0], guest.ports[0]
    with guest.start(f"exec {IXY} fwd xdp:{name},rx_ring=64 pcap:tx=/dev/null") as fwd:
        fwd.wait_for_output("zero-copy mode")
        bring_up(guest, name)
        fwd.send_signal(signal.SIGSTOP)
        source.generate(3000, mpps=0.01)
        wait_until(lambda: source.report().offered == 3000, "the frames to reach the NIC")
        report = source.report()
        fwd.send_signal(signal.SIGCONT)
        fwd.wait_for_output("rx_missed")
        fwd.send_signal(signal.SIGINT)
        total = next(line for line in fwd.wait().stdout.splitlines() if "] total" in line)
    assert report.missed > 0 and f"dropped {report.missed}," in total
    assert f"received {3000 - report.missed} packets" in total


def test_xdp_refuses_a_bond_and_names_its_member(guest):
    guest.run("""
        ip link add bond up type bond mode active-backup
        ip link add member type veth peer name partner; ip link set partner up
        ip link set member master bond
    """)
    done = guest.run(f"{IXY} dump xdp:bond -w /dev/null --duration 1s", check=False)
    assert done.returncode == 1 and "xdp:member" in done.stderr
    assert "xdp" not in guest.run("ip link show bond; ip link show member").stdout


def test_uio_works_where_the_iommu_lets_addresses_pass(guest):
    ports = guest.ports[3:]
    guest.run("echo 64 > /proc/sys/vm/nr_hugepages")
    guest.run(f"{IXY} bind --driver uio_pci_generic {addresses(ports)}")
    with forwarding(guest, ports):
        cross(ports, 100)


@pytest.mark.parametrize("kind", ["packet", "xdp"])
def test_vlan_interfaces_reach_each_other(guest, ixy_command, kind):
    offloads = "tx off txvlan off" if kind == "xdp" else "tx on txvlan on"
    for host in "12":
        guest.run(f"""
            ip netns add {kind}{host}
            ip link add {kind}{host} up type veth peer name eth netns {kind}{host}
            ip netns exec {kind}{host} sh -ec '
                ethtool -K eth {offloads}; ip link set eth up
                ip link add link eth name vlan up type vlan id 42
                ip address add 10.0.0.{host}/24 dev vlan'
        """)
    with guest.start(f"exec {ixy_command} fwd {kind}:{kind}1 {kind}:{kind}2") as fwd:
        fwd.wait_for_output("] AF_")
        ping = f"ip netns exec {kind}1 busybox ping -c 1 -W 2 -s 1472 10.0.0.2"
        wait_until(lambda: guest.run(ping, check=False).returncode == 0, "an answer to a ping")
        fwd.send_signal(signal.SIGINT)
        assert "VLAN" not in fwd.wait().stderr


@pytest.mark.parametrize("made_before", [True, False])
def test_xdp_warns_of_a_vlan_whose_tags_it_cannot_see(guest, made_before):
    name = f"tags{made_before:d}"
    guest.run(f"ip netns add {name}; ip link add {name} up type veth peer name eth netns {name}")
    add_vlan = f"ip -n {name} link add link eth name office type vlan id 42"
    guest.run(add_vlan if made_before else "true")
    with guest.start(f"exec {IXY} dump xdp:{name} -w /dev/null") as dump:
        dump.wait_for_output("] AF_XDP")
        guest.run("true" if made_before else add_vlan)
        dump.wait_for_output("loses the VLAN tags of office")
        dump.send_signal(signal.SIGINT)
        assert dump.wait().stderr.count("ethtool -K eth txvlan off") == 1


@pytest.mark.parametrize(
    "test", ["everything_accepted_is_sent_without_another_call", "signals_do_not_make_opening_fail"]
)
def test_xdp_copes_with_an_older_kernel(guest, core_tests, test):
    """The guest's sends 32 packets a system call, and a signal stops its verifier."""
    done = guest.run(f"{guest.copy_in(core_tests('kernel'))} --ignored xdp::{test}")
    assert "1 passed" in done.stdout and "SKIPPED" not in done.stderr
