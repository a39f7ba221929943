"""The short cuts to attributes, items and small objects give what Python's usual way gives."""

import ctypes
import gc
import sys
from contextlib import suppress

import pytest
from speeds import FIELDS, LAYERS, SOUND, is_writable, made_up

import ixy

FRAMES = [ixy.build(ipv4_ttl=ttl, udp_dport=53) for ttl in range(1, 41)]


def usual(subject, name):
    """Through the class's descriptor, which the short cut passes by."""
    return getattr(type(subject), name).__get__(subject, type(subject))


def test_this_interpreter_takes_them():
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    get_slot = get_slot(("PyType_GetSlot", ctypes.pythonapi))
    packet, getter, setter = ixy.parse(FRAMES[0]), 58, 69
    assert get_slot(ixy.Batch, getter) == get_slot(object, getter)
    for subject in packet, packet.eth, packet.udp, packet.flow_key:
        assert get_slot(type(subject), getter) != get_slot(object, getter)
    assert get_slot(type(packet.udp), setter) != get_slot(object, setter)


def test_reading_agrees_with_the_descriptors():
    seen = set()

    def compare(packet, port):
        for name in "flow_key", "ipv4_checksum_ok":
            assert getattr(packet, name) == usual(packet, name)
        assert len(packet) == packet.__len__()
        if key := packet.flow_key:
            for name in "proto", "src", "sport", "dst", "dport":
                assert getattr(key, name) == usual(key, name)
        for layer in LAYERS:
            assert repr(getattr(packet, layer)) == repr(usual(packet, layer))
        for layer, name, *_ in FIELDS:
            if header := getattr(packet, layer):
                assert getattr(header, name) == usual(header, name)
                seen.add((layer, name))
        return ixy.DROP

    ixy.feed(made_up(), 0, compare)
    assert len(seen) == len(FIELDS)


def test_writing_agrees_with_the_descriptors():
    for layer, name, *_ in filter(lambda field: is_writable(*field[:2]), FIELDS):
        frame = next(frame for frame in SOUND if getattr(ixy.parse(frame), layer))
        ours, theirs = ixy.parse(frame), ixy.parse(frame)
        value = int(getattr(getattr(ours, layer), name)) ^ 1
        setattr(getattr(ours, layer), name, value)
        header = getattr(theirs, layer)
        getattr(type(header), name).__set__(header, value)
        assert bytes(ours) == bytes(theirs) != bytes(frame)


def test_name_that_is_made_at_run_time_works_too():
    ip, name = ixy.parse(FRAMES[4]).ipv4, "".join(["t", "tl"])
    assert getattr(ip, name) == 5
    with pytest.raises(AttributeError):
        ip.no_such_field = 1
    with pytest.raises(NotImplementedError):
        del ip.ttl


def test_objects_that_are_kept_stay_themselves():
    kept, flows = [], ixy.FlowTable(8)

    def keep(packet, port):
        kept.append((packet, packet.ipv4, packet.flow_key, flows.insert(packet.flow_key)))
        gc.collect(0)
        assert [ip.ttl for _, ip, *_ in kept] == list(range(1, len(kept) + 1))
        assert [packet.index for packet, *_ in kept] == list(range(len(kept)))
        return ixy.DROP

    ixy.feed(FRAMES, 0, keep)
    assert len({id(it) for four in kept for it in four}) == 4 * len(FRAMES)
    with pytest.raises(ixy.StaleError):
        _ = kept[0][1].ttl


def test_function_that_keeps_its_arguments_sees_them_unchanged():
    class Keeper(Exception):
        """`BaseException` keeps the very tuple with which it was called."""

        def __index__(self):
            kept.append(self)
            assert [it.args[0].index for it in kept] == list(range(len(kept)))
            return ixy.DROP

    kept = []
    ixy.feed(FRAMES, 0, Keeper)
    assert len(kept) == len(FRAMES)


def test_objects_give_back_what_they_hold():
    flows = ixy.FlowTable(8)

    def touch(packet, port):
        flows.insert(packet.flow_key).count(packet.ipv4.length)
        return ixy.DROP

    def counts():
        ixy.feed(FRAMES, 0, touch)
        gc.collect()  # Without a GIL, only this adds up the threads' references to a class.
        return [sys.getrefcount(it) for it in held]

    held = flows, ixy.Packet, ixy.Flow, ixy.FlowKey, type(ixy.parse(FRAMES[0]).ipv4)
    before = counts()
    assert counts() == before


def test_headers_follow_a_packet_that_changes_within_a_run():
    def change(packet, port):
        udp = packet.udp
        packet.push_vlan(7)
        assert (packet.vlan.id, udp.dport) == (7, 53)
        packet.data[27] = 6
        return int(packet.udp is None)

    assert [port for port, _ in ixy.feed(FRAMES, 0, change)] == [1] * len(FRAMES)


def test_errors_that_are_caught_leave_nothing_behind():
    array, before = ixy.Array(1), sys.getallocatedblocks()
    for _ in range(10_000):
        with suppress(IndexError):
            array[9]
    assert sys.getallocatedblocks() - before < 1000


def test_classes_cannot_be_changed():
    packet = ixy.parse(FRAMES[0])
    classes = [it for it in vars(ixy._ixy).values() if isinstance(it, type)]
    for it in *classes, type(iter(ixy.Batch())), type(packet.data.obj):
        with pytest.raises(TypeError, match="immutable"):
            it.__new__ = object.__new__
