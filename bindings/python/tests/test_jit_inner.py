"""Compiled code finds, changes, pushes and pops inner packets as the core does, and the ordinary
ones without a call."""

import random

import pytest
from core_calls import traced
from tunnel_frames import ERRORS, SEGMENTS, made_up

import ixy

PUSH, POP, CHANGE, STALE = range(4)


def work(packet, port, header, action, out):
    if action == PUSH:
        packet.push_tunnel(header)
        return port
    inner, total = packet.inner, int(packet.is_fragment)
    if inner is not None:
        total += inner.tunnel + 10 * (inner.tunnel_id or 0) + (inner.tunnel == ixy.Tunnel.VXLAN)
    if action != CHANGE:
        out[0] = (out[0] * 31 + total + packet.pop_tunnel()) % 2**40
        return port if action == POP or inner is None else inner.tunnel
    while inner is not None:
        key, ipv6, tcp = inner.flow_key, inner.ipv6, inner.tcp
        total += len(inner.payload) + 2 * inner.is_fragment + 4 * inner.ipv4_checksum_ok
        total += 0 if key is None else key.hash(1)
        inner = inner.inner
        if ipv6 is not None:
            ipv6.src = ipv6.dst
        if tcp is not None:
            tcp.sport = (tcp.dport + tcp.window + tcp.urgent) & 0xFFFF
    out[0] = (out[0] * 31 + total) % 2**40
    return port


def vxlan(**fields):
    return ixy.TunnelHeader(ixy.build(bytes([8, 0, 0, 0, 0, 0, 7, 0]), udp_dport=4789, **fields))


PLAIN = [vxlan(), vxlan(udp_checksum=0, udp_sport=5), vxlan(ipv6_src="fd00::1", ipv6_dst="fd00::2")]


@pytest.fixture(scope="module")
def counted():
    return traced(work, PLAIN[0], 0, ixy.Array(1))


def results(function, frames, header, action):
    sent = ixy.feed(frames, 0, function, header, action, out := ixy.Array(1))
    packets = [ixy.parse(bytes(frame)) for _, frame in sent]
    if action == PUSH and packets[0].ipv4:
        assert len({packet.ipv4.id for packet in packets}) > 0.99 * len(packets)
        for packet in packets:
            packet.ipv4.id = 0
    return [bytes(packet) for packet in packets], out[0]


@pytest.mark.parametrize("header", PLAIN)
def test_ordinary_packets_go_in_and_out_without_a_call(counted, header):
    (compiled, calls), chance = counted, random.Random(2)
    frames = [
        ixy.build(chance.randbytes(size), **{address: size, port: chance.randrange(65536)})
        for size in [*range(40), 1400, 8999]
        for address in ("ipv4_src", "ipv6_dst")
        for port in ("udp_sport", "tcp_dport")
    ]
    calls.clear()
    pushed, _ = results(compiled, frames, header, PUSH)
    assert pushed == results(work, frames, header, PUSH)[0]
    popped = results(compiled, pushed, header, POP)
    assert popped == results(work, pushed, header, POP) and popped[0] == frames
    assert calls == []


@pytest.mark.parametrize("action", [PUSH, POP, CHANGE])
def test_all_others_give_the_same_through_the_core(counted, action):
    compiled, calls = counted
    calls.clear()
    for header in [PLAIN[0], vxlan(vlan_id=5)] if action == PUSH else PLAIN[:1]:
        frames = made_up()
        assert results(compiled, frames, header, action) == results(work, frames, header, action)
    assert ["push_tunnel", "pop_tunnel", "set_inner"][action] in calls


@ixy.jit
def change_the_carrier(packet, port):
    inner = packet.inner
    if port == 0:
        packet.udp.dport = 53
    elif port == 1:
        packet.set_destination(1, 53)
    elif port == 2:
        packet.icmp.type = 0
    else:
        packet.icmpv6.type = 129
    return inner.tunnel


@pytest.mark.parametrize("case", range(4))
def test_inner_packet_goes_with_the_field_that_announced_it(case):
    tunnelled = ixy.parse(ixy.build(udp_dport=1))
    tunnelled.push_tunnel(PLAIN[0])
    errors = [bytes(error / bytes(it)) for error, it in zip(ERRORS, SEGMENTS, strict=True)]
    frame = [bytes(tunnelled), bytes(tunnelled), *errors][case]
    for function in change_the_carrier.__wrapped__, change_the_carrier:
        with pytest.raises(ixy.StaleError, match="no longer has this inner packet"):
            ixy.feed([frame], case, function)


def test_errors_are_those_of_plain_python(counted):
    gre = ixy.TunnelHeader(ixy.build(bytes([0, 0, 8, 0]), ipv4_proto=47))
    for function in work, counted[0]:
        with pytest.raises(ixy.StaleError, match="no longer has this inner packet"):
            results(function, made_up()[:1], gre, STALE)
        with pytest.raises(ixy.InvalidArgumentError, match="the packet has no IP"):
            results(function, [ixy.build(arp_op=1)], gre, PUSH)
