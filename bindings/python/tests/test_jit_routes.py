"""Compiled look-ups of routes that the core has made ahead for a batch."""

import threading
import time
from ipaddress import IPv6Address, IPv6Network

import pytest
from scapy.layers.inet import IP, UDP
from speeds import ETHER, made_up

import ixy


def large_table():
    routes = ixy.RouteTable()
    for n in range(1, 3000):
        routes[f"{11 + n // 256}.{n % 256}.1.0/{24 + n % 2 * 6}"] = n % 5
    return routes


def route(packet, port, routes):
    ipv4 = packet.ipv4
    if ipv4 is None or ipv4.ttl == 1:
        return 6
    return routes.get(ipv4.dst, 5)


def test_answers_are_those_of_plain_python_whichever_packets_ask():
    def frame(n):
        ip = IP(src="10.0.0.1", dst=f"{11 + n // 256}.{n % 256}.1.{n % 7}", ttl=1 + n % 199)
        return bytes(ETHER / ip / UDP(sport=7, dport=9)).ljust(60)

    frames, routes = [*map(frame, range(1, 900)), *made_up()], large_table()
    expected = ixy.feed(frames, 0, route, routes)
    assert ixy.feed(frames, 0, ixy.jit(route), routes) == expected
    assert {to for to, _ in expected} == set(range(7))


def route_ipv6(packet, port, routes):
    ipv6 = packet.ipv6
    # The source is near the destination, and must not get its answer.
    return 6 * routes.get(ipv6.src, 5) + routes.get(ipv6.dst, 5)


def test_answers_for_ipv6_are_those_of_plain_python():
    lengths = 16, 29, 48, 64, 65, 128, 61
    networks = [
        IPv6Network((f"{0x2000 + n:x}:5:6:7::", lengths[n % 7]), False) for n in range(3000)
    ]
    routes = ixy.RouteTable((it, n % 5) for n, it in enumerate(networks) if n % 11)

    def frame(n):
        dst = int(IPv6Address(f"{0x2000 + n:x}:5:6:7::{n % 2}"))
        src = dst ^ 1 << (96, 95, 64)[n % 3]
        return ixy.build(ipv6_src=IPv6Address(src), ipv6_dst=IPv6Address(dst), udp_dport=9)

    frames = list(map(frame, range(900)))
    expected = ixy.feed(frames, 0, route_ipv6, routes)
    assert ixy.feed(frames, 0, ixy.jit(route_ipv6), routes) == expected
    assert {to % 6 for to, _ in expected} == set(range(6))


@ixy.jit
def count_stale(packet, port, routes, numbers):
    ipv4, ipv6, least = packet.ipv4, packet.ipv6, numbers[0]
    if ipv4 is not None:
        numbers[1] += routes.get(ipv4.dst, 0) < least
    elif ipv6 is not None:
        numbers[1] += routes.get(ipv6.dst, 0) < least
    numbers[2] += least != numbers[3]
    numbers[3] = least
    return ixy.DROP


@pytest.mark.parametrize(
    ("prefix", "fields"),
    [("10.0.0.0/8", {"ipv4_dst": "10.0.0.1"}), ("2001::/16", {"ipv6_dst": "2001::1"})],
)
def test_no_answer_is_older_than_a_change_that_another_thread_has_finished(prefix, fields):
    routes, numbers, done = large_table(), ixy.Array(4), threading.Event()
    frames = [ixy.build(udp_dport=9, **fields)] * 50_000

    def change():
        while not done.is_set():
            value = numbers[0] % 8_000_000 + 1
            routes[prefix] = value
            numbers[0] = value

    writer = threading.Thread(target=change)
    ixy.feed([], 0, count_stale, routes, numbers)
    writer.start()
    try:
        deadline = time.monotonic() + 60
        while numbers[2] < 200 and time.monotonic() < deadline:
            ixy.feed(frames, 0, count_stale, routes, numbers)
    finally:
        done.set()
        writer.join()
    assert (numbers[1], numbers[2] > 0) == (0, True)
