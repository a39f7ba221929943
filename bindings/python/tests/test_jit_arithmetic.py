"""Columns and compiled code give the plain function's number or an error, never a third thing."""

import math
import warnings
from functools import partial

import expressions
import numpy
import pytest
from speeds import define

import ixy

FRAMES = expressions.frames(1, 12)
PACKETS = [ixy.parse(frame) for frame in FRAMES]
FRAME = ixy.build(ipv4_src="200.1.2.3", ipv4_dst="10.0.0.7", tcp_dport=50, tcp_syn=1)
ERRORS = ArithmeticError, TypeError, ValueError


def compiled(texts):
    """A function that gives the value of the text of an index for a frame, compiled."""
    lines = ["def function(p, port, out):"]
    for index, text in enumerate(texts):
        lines += [f"if port == {index}:", f"    value = {text}", "    return put(value, out)"]
    function, out = define([*lines, "return 0"]), ixy.Array(3)
    function.__globals__.update(put=put, math=math)
    function = ixy.jit(function)
    ixy.feed([], 0, function, out)

    def evaluate(index, frame):
        ixy.feed([frame], index, function, out)
        return out[0] | out[1] << 48 | out[2] << 96

    return evaluate


def put(value, out):
    out[0], out[1], out[2] = value & 2**48 - 1, value >> 48 & 2**48 - 1, value >> 96
    return 0


def in_columns(text, packet):
    with ixy.Batch() as batch:
        packet.copy_to(batch)
        return (eval(text, {"p": batch}) + 0)[0]


def check(expression, packet, evaluate, may_refuse=()):
    """Whether it gave a value."""
    wanted, fits = expression.outcome(packet)
    try:
        value = evaluate()
    except ERRORS as error:
        assert not fits or isinstance(error, may_refuse), (expression.text, packet.ipv4, error)
        return False
    assert value == wanted, (expression.text, packet.eth, packet.ipv4, packet.tcp)
    return True


@pytest.mark.parametrize("seed", range(2))
def test_generated_expressions_are_the_same_compiled(seed):
    all_of_them, values = expressions.expressions(seed, 40), 0
    evaluate = compiled(it.text for it in all_of_them)
    for index, expression in enumerate(all_of_them):
        for frame, packet in zip(FRAMES, PACKETS, strict=True):
            values += check(expression, packet, partial(evaluate, index, frame))
    assert values > 0.7 * len(all_of_them) * len(FRAMES)


@pytest.mark.parametrize("seed", range(3))
def test_generated_expressions_are_the_same_in_columns(seed):
    all_of_them, values = expressions.expressions(seed, 200), 0
    for expression in all_of_them:
        # `~` of a mask is a mask, and no number.
        may_refuse = TypeError if "~" in expression.text else ()
        for packet in PACKETS:
            values += check(
                expression, packet, partial(in_columns, expression.text, packet), may_refuse
            )
    assert values > 0.7 * len(all_of_them) * len(FRAMES)


SAME = [
    "((p.ipv4.src << 32) | p.ipv4.dst) % 7",
    "(p.ipv4.src << 32 | p.ipv4.dst) // -3",
    "(p.ipv4.src << 32 | p.ipv4.dst) > 0",
    "~p.tcp.syn",
    "p.tcp.syn + p.tcp.syn",
    "p.eth.src + 1 << 70 >> 69",
    "p.ipv4.src ** 3 % 1_000_003",
    "p.ipv4.src ** 9 & 0xFFFF",
    "min(p.ipv4.src << 40, 2**64, -1) + max(p.ipv4.src << 40, 5)",
    "divmod(-p.ipv4.src, 7)[1]",
    "int(p.ipv4.src / 3 * 2) + round(p.tcp.dport / 20) + math.floor(-p.tcp.dport / 7)",
    "int((p.ipv4.src << 31) / 7)",
    "(p.ipv4.src << 32).bit_length() + p.ipv4.src.bit_count()",
    "sum((p.ipv4.src << 40, p.ipv4.dst, 1))",
    "(1, p.ipv4.src << 40)[p.tcp.syn]",
    "(p.tcp.dport in {50, 443}) + 2 * (p.ipv4.ttl not in {1, 64, 2**64})",
    "p.ipv4.src * 2**32 in (1, 0xC8010203_00000000)",
]


def test_everyday_expressions_have_pythons_values():
    evaluate, scope = compiled(SAME), {"p": ixy.parse(FRAME), "math": math}
    values = {text: evaluate(index, FRAME) for index, text in enumerate(SAME)}
    assert values == {text: eval(text, scope) for text in SAME}


def test_expressions_that_compiled_code_cannot_follow_raise():
    texts = ["2 ** -p.tcp.syn", "p.ipv4.src**9 % 7", "p.ipv4.src << 200 > 0", "int(1e30 * port)"]
    evaluate = compiled(texts)
    for index in range(len(texts)):
        with pytest.raises((OverflowError, ValueError)):
            evaluate(index, FRAME)


def fnv(packet, port, out):
    narrow, wide, signed = 0x811C9DC5, 0xCBF29CE484222325, 1
    for byte in packet.data:
        narrow = (narrow ^ byte) * 0x100000001B3 & 0xFFFFFFFF
        wide = (wide ^ byte) * 0x100000001B3 % 2**64
        signed = signed * 0x9E3779B97F4A7C15 + byte
    mixed = (wide ^ wide >> 33) * 0xFF51AFD7ED558CCD & 0xFFFFFFFFFFFFFFFF
    out[0], out[1], out[2], out[3] = narrow, wide >> 1, signed & 0xFFFFFFFF, mixed % 65537
    return 0


def test_hashes_that_overflow_and_are_masked_keep_working():
    outs = ixy.Array(4), ixy.Array(4)
    for function, out in zip([fnv, ixy.jit(fnv)], outs, strict=True):
        ixy.feed([FRAME], 0, function, out)
    assert list(outs[0]) == list(outs[1])


def divide_ttl(packet, port, array):
    packet.ipv4.ttl = packet.ipv4.ttl / 3
    return 0


def divide_into_array(packet, port, array):
    array[0] = packet.ipv4.ttl / 3
    return 0


@pytest.mark.parametrize(
    "function",
    [
        lambda packet, port, array: packet.tcp.dport / 20,
        lambda packet, port, array: 1 if port else 0.5,
        lambda packet, port, array: array[port / 2],
        lambda packet, port, array: len(packet.data[: len(packet) / 2]),
        lambda packet, port, array: len(range(len(packet) / 8)),
        lambda packet, port, array: len(range(*(1, 9, len(packet) / 8))),
        lambda packet, port, array: int(math.ldexp(1.0, len(packet) / 20)),
        divide_ttl,
        divide_into_array,
    ],
)
def test_float_is_not_cut_to_an_integer(function):
    for speed in function, ixy.jit(function):
        with pytest.raises(TypeError):
            ixy.feed([FRAME], 0, speed, ixy.Array(1))


def elements(packet, port, small, large, out):
    if port == 0:
        small[0] = packet.tcp.dport * 800
    elif port == 1:
        large[0] = -packet.tcp.dport
    elif port == 2:
        out[0] = small[1] + 300
    elif port == 3:
        small[1] += 100
        out[0] = small[1] * small[1] >> 1
    elif port == 4:
        out[0] = (int(small[1]) + 300 + int(large[1])) % 1000
    elif port == 5:
        out[0] = large[1] % 1000 + ~small[1]
    return 0


def test_elements_of_numpy_arrays_follow_numpy():
    def outcome(function, port):
        arrays = numpy.array([0, 200], "u1"), numpy.array([0, 2**64 - 1], "u8"), ixy.Array(1)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ixy.feed([FRAME], port, function, *arrays)
        except OverflowError:
            return None
        return [list(array) for array in arrays]

    function = ixy.jit(elements)
    outcomes = [outcome(function, port) for port in range(6)]
    assert outcomes == [outcome(elements, port) for port in range(6)]
    assert [it is None for it in outcomes] == [True] * 3 + [False] * 3


def times(number, factor):
    return number * factor


def test_integer_that_shares_a_variable_with_a_float_loses_no_bits():
    @ixy.jit
    def mix(packet, port, out):
        number = 0.5 if port == 9 else packet.ipv4.src
        out[0] = int(times(number, 2**30 + 1 if port else 3))
        return 0

    ixy.feed([FRAME], 0, mix, out := ixy.Array(1))
    assert out[0] == 3 * ixy.parse_ipv4("200.1.2.3")
    with pytest.raises(OverflowError, match="give each variable one type"):
        ixy.feed([FRAME], 1, mix, out)
