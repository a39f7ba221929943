"""Slices, payloads, the time and IPv6 keys have one spelling and one result, plain or compiled."""

import time
from ipaddress import IPv6Address

import numpy
import pytest
from speeds import SOUND, made_up

import ixy

UDP, _, _, _, _, UDP6, *_ = SOUND


def same_at_both_speeds(function, frames, *arguments):
    sent = ixy.feed(frames, 0, function, *arguments)
    assert sent != ixy.feed(frames, 0, lambda *_: 0)
    assert sent == ixy.feed(frames, 0, ixy.jit(function), *arguments)


def test_numbers_of_any_width_are_read_and_written():
    def change(packet, port):
        data = packet.data
        short, long = int.from_bytes(data[12:14], "big"), int.from_bytes(data[26:30], "big")
        odd = int.from_bytes(data[-11:], byteorder="little")
        if len(data) >= 30:
            data[0:2] = (short ^ 0x1234).to_bytes(2, "big")
            data[2:6] = (long * 3 % 2**32).to_bytes(4, "big")
            data[6:10] = long.to_bytes(4, "little")
            data[14:26] = odd.to_bytes(12, "big")
        return (short + long + odd) % 5

    same_at_both_speeds(change, made_up())


def test_slices_are_compared_and_copied():
    def change(packet, port, prefix):
        data, payload = packet.data, packet.payload
        found = (
            payload.startswith(prefix)
            + 2 * (b"ll" in payload or 120 in payload)
            + 4 * payload.endswith(b"ng")
        )
        found += (
            8 * (payload[:3] == b"odd") + 16 * (data[:5] != data[6:11]) + payload.find(b"i") + 1
        )
        if len(data) >= 30:
            dst = bytes(data[:6])
            data[:6] = data[6:12]
            data[6:12] = dst
            data[13:28] = data[12:27]
            data[-2:] = prefix
        return found

    same_at_both_speeds(change, made_up(), b"he")


def test_any_part_of_a_slice_may_be_none():
    def cut(packet, port, numbers):
        data = packet.data
        start = None if data[0] & 1 else 2
        stop = None if data[0] & 2 else -3
        step = None if data[0] & 4 else -1 if data[0] & 8 else 2
        data[1], data[2] = len(data[start:stop]), len(data[:stop])
        data[3] = len(numbers[start:stop:step])
        data[4] = numbers[start::step][0] + 10 * numbers[:stop:step][-1]
        data[5], data[6] = len(data[start:9:None]), len(data[slice(*(port, 7))])
        data[7] = len(data[slice(stop)])
        return port

    frames = [bytes([choice]) * 60 for choice in range(16)]
    same_at_both_speeds(cut, frames, numpy.arange(10))


def test_payload_is_changed_in_place_or_replaced():
    def change(packet, port):
        view = packet.payload_view
        if packet.tcp is not None:
            packet.payload = b"a longer payload than the one before"
        elif packet.icmp is not None:
            packet.payload = packet.payload[1:]
        elif packet.arp is not None:
            packet.data = packet.data[14:]
        elif len(view) >= 3:
            view[0] ^= 0x20
            view[1:3] = b"!?"
            packet.fill_checksums()
        return port

    same_at_both_speeds(change, SOUND)


@ixy.jit
def overstep(packet, port):
    data, payload = packet.data, packet.payload
    if port == 0:
        data[-2:] = b"abc"
    elif port == 1:
        data[:2] = (port << 16).to_bytes(2, "big")
    elif port == 2:
        packet.resize(20)
        data[18:22] = b"abcd"
    elif port == 3:
        data[-1] = 0
    elif port == 4:
        packet.resize(20)
        packet.resize(60)
    elif port == 5:
        return packet.payload_view[5]
    else:
        data[0] = 0
    return payload[-1]


@pytest.mark.parametrize(
    ("case", "error"), enumerate([ValueError, OverflowError, *[ixy.StaleError] * 3, IndexError])
)
def test_bytes_that_are_not_there_raise(case, error):
    with pytest.raises(error):
        ixy.feed([UDP], case, overstep)


def test_payload_outlives_a_change_in_front_of_it():
    assert [port for port, _ in ixy.feed([UDP] * 3, 6, overstep)] == [ord("o")] * 3


ADDRESS, FILL, INNER_ADDRESS, NEW_HEADER, UNTAG, TAKEN_ANEW = range(6)
UDP_LITE = ixy.build(bytes([0, 1, 0, 2, 0, 0, 9, 9]) + b"data", ipv4_proto=136)
PLAIN = ixy.build(b"twelve bytes", udp_dport=1)
ESP = ixy.build(bytes(range(12)), ipv4_proto=50)
TAGGED = ixy.build(b"twelve bytes", udp_dport=1, vlan_id=5)


def in_vxlan(frame):
    return ixy.build(bytes([8, 0, 0, 0, 0, 0, 7, 0]) + frame, udp_dport=4789)


@ixy.jit
def change_under_a_copy(packet, case, longest):
    if case == UNTAG:
        # This leaves the frame at the very end of its buffer.
        packet.resize(longest)
        packet.data[-60:] = packet.data[:60]
        packet.trim_front(longest - 60)
    payload = packet.inner.payload if case == INNER_ADDRESS else packet.payload
    if case == ADDRESS:
        packet.ipv4.src = 77
    elif case == FILL:
        packet.fill_checksums()
    elif case == INNER_ADDRESS:
        packet.inner.ipv4.src = 77
    elif case == NEW_HEADER:
        packet.data[12:14] = b"\x08\x00"
        packet.ipv4.ttl = 1
    elif case == UNTAG:
        packet.pop_vlan()
    else:
        packet.pop_tunnel()
        payload = packet.payload
        packet.data[0] = 1
    return int.from_bytes(payload[:8], "big") % 251


def longest():
    packet = ixy.parse(TAGGED)
    return len(packet) + packet.tailroom


@pytest.mark.parametrize(
    ("case", "frame"),
    [
        (ADDRESS, UDP_LITE),
        (FILL, UDP_LITE),
        (INNER_ADDRESS, in_vxlan(UDP_LITE)),
        (NEW_HEADER, PLAIN[:12] + b"\x99\x99" + PLAIN[14:]),
        (UNTAG, TAGGED),
    ],
    ids=["address", "fill", "inner address", "new header", "untag"],
)
def test_payload_raises_whatever_has_changed_it(case, frame):
    assert ixy.feed([frame], case, change_under_a_copy.__wrapped__, longest())
    with pytest.raises(ixy.StaleError, match="the payload has changed"):
        ixy.feed([frame], case, change_under_a_copy, longest())


@pytest.mark.parametrize(
    ("case", "frames"),
    [
        (ADDRESS, [PLAIN, ESP]),
        (FILL, [PLAIN, ESP]),
        (INNER_ADDRESS, [in_vxlan(PLAIN), in_vxlan(ESP)]),
        (TAKEN_ANEW, [in_vxlan(PLAIN), ixy.build(PLAIN[14:], ipv4_proto=4)]),
    ],
)
def test_payload_outlives_what_leaves_it_alone(case, frames):
    sent = ixy.feed(frames, case, change_under_a_copy.__wrapped__, 0)
    assert ixy.feed(frames, case, change_under_a_copy, 0) == sent


def test_clocks_are_pythons():
    @ixy.jit
    def stamp(packet, port, out):
        out[0], out[1] = time.time_ns(), time.monotonic_ns()
        out[2], out[3] = int(time.time() * 1000), int(time.monotonic() * 1000)
        out[4] = packet.timestamp is None
        packet.timestamp = 2**62
        out[5] = packet.timestamp
        return 0

    def read(function):
        ixy.feed([UDP], 0, function, out := ixy.Array(6))
        return list(out)

    before, now, after = read(stamp.__wrapped__), read(stamp), read(stamp.__wrapped__)
    assert all(a <= b <= c for a, b, c in zip(before, now, after, strict=True))


SERVER = IPv6Address("fe80::1:2")


def test_keys_of_both_ip_versions_have_addresses():
    def change(packet, port, flows, routes):
        key, ipv6 = packet.flow_key, packet.ipv6
        if key is None:
            return ixy.DROP
        hosts = ixy.FlowKey(key.proto, key.dst, 0, key.src, 0)
        flow = flows.insert(hosts)
        verdict = (
            routes.get(key.dst, 0) + 4 * (flow.key.reversed() == key) + 8 * (key.src == SERVER)
        )
        if ipv6 is not None:
            ipv6.dst, ipv6.src = flow.key.dst, SERVER
            ipv6.flow_label = (int(ipv6.src) >> 112) + int(key.dst) % 16
            packet.data[:4] = key.dst.packed[2:6]
        return verdict + 16 * (hosts.hash() % 32) + 512 * (key.dst == "2001:db8:1::2")

    routes = ixy.RouteTable({"2001:db8:1::/48": 1, "10.1.0.0/16": 2})
    frames = [*made_up(), ixy.build(ipv6_src=SERVER, udp_dport=1)]
    same_at_both_speeds(change, frames, ixy.FlowTable(), routes)


def test_key_of_two_ip_versions_is_refused():
    function = ixy.jit(lambda p, port: ixy.FlowKey(17, p.flow_key.src, 1, 2, 3).proto)
    assert ixy.feed([UDP], 0, function)[0][0] == 17
    with pytest.raises(ixy.InvalidArgumentError, match="different IP versions"):
        ixy.feed([UDP6], 0, function)
