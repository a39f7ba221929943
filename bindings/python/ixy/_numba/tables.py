"""Arrays, routes, rules and filters in compiled code. Each is an address that holds for one turn.

The look-up of a route is the twin of `trie.rs` and `route_answers.rs`. The core looks first after a
table has moved, and matches all rules and filters.
"""

import operator
from typing import Any

from .._errors import InvalidArgumentError
from .._ixy import Array, Filter, FlowTable, RouteTable, RuleList
from .._jit.arguments import TABLES
from .machine import Handle, core, core_of_key, first, handle, inlined, load, second, store, word
from .members import function, method
from .numbers import Int, high_word, is_ipv6, low_word
from .offsets import (
    AHEAD_ADDRESSES,
    AHEAD_CHANGES,
    AHEAD_IPV6_CHANGES,
    AHEAD_IPV6_COUNT,
    AHEAD_IPV6_ENTRIES,
    AHEAD_IPV6_NETWORKS,
    AHEAD_IPV6_NEXT,
    AHEAD_NEXT,
    AHEAD_VALUES,
    TRIE_CHANGES,
    TRIE_IPV4_ROOT,
    TRIE_IPV6_ROOT,
)
from .packets import KEY, PACKET

KINDS: dict[type, Handle] = {table: handle(table.__name__) for table in TABLES}
ARRAY, FLOWS, ROUTES, RULES = (KINDS[table] for table in (Array, FlowTable, RouteTable, RuleList))

_span = load(8, "tables/span")
_number, _put_number = load(8, "array", "monotonic"), store(8, "array")
_moved, _entry = load(4, "tables/trie", "monotonic"), load(4, "tables/trie", "acquire")
_answer, _put_answer = load(4, "tables/answers"), store(4, "tables/answers")
_src, _dst = word(2), word(3)
_route_ipv4, _route_ipv6 = core("route_ipv4", "tables"), core("route_ipv6", "tables")
_match_ipv4, _match_rule = core("match_ipv4", "tables/rules"), core_of_key("match_rule")


@inlined
def start(table: Any) -> Any:
    """The address of a table's words."""
    return _span(table, 0)


@inlined
def ipv4(address: Any) -> Any:
    if high_word(address) or low_word(address) >> 32:
        raise InvalidArgumentError("the number is not an IPv4 address")
    return low_word(address)


@inlined
def is_plain_ipv4(key: Any) -> Any:
    """Whether the key is of IPv4, and has none of the flags of a packet without ports."""
    return first(key) >> 8 == 4


@inlined
def _place(array: Any, index: int) -> Any:
    if not 0 <= first(index) < _span(array, 8):
        raise IndexError("the index is outside the array")
    return 8 * first(index)


function(len, ARRAY)(lambda array: _span(array, 8))
function(operator.getitem, ARRAY, int)(lambda array, at: _number(start(array), _place(array, at)))


@function(operator.setitem, ARRAY, int, int)
def _set_number(array: Any, index: int, value: int) -> None:
    _put_number(start(array), _place(array, index), value)


@inlined
def _below(words: int, entry: int, branch: int) -> Any:
    return _entry(words, 4 * ((entry ^ 0xFFFF_FFFF) + branch))


@inlined
def _route_of_ipv6(routes: Any, high: int, low: int) -> Any:
    answers, words = _span(routes, 0), _span(routes, 8)
    if _moved(words, 0):
        return _route_ipv6(routes, high, low)
    index = _answer(answers, AHEAD_IPV6_NEXT)
    if (
        index < _answer(answers, AHEAD_IPV6_COUNT)
        and _answer(answers, AHEAD_IPV6_NETWORKS + 8 * index) == high & 0xFFFF_FFFF
        and _answer(answers, AHEAD_IPV6_NETWORKS + 8 * index + 4) == high >> 32 & 0xFFFF_FFFF
        and _answer(answers, AHEAD_IPV6_CHANGES) == _moved(words, TRIE_CHANGES)
    ):
        _put_answer(answers, AHEAD_IPV6_NEXT, index + 1)
        entry = _answer(answers, AHEAD_IPV6_ENTRIES + 4 * index)
        if not entry >> 31:
            return (entry >> 8) - 1
    entry = _entry(words, TRIE_IPV6_ROOT + 4 * (high >> 48 & 0xFFFF))
    if entry >> 31:
        entry = _below(words, entry, high >> 40 & 255)
    while entry >> 31:
        entry = _below(words, entry, high >> 36 & 15)
        high, low = high << 4 | low >> 60 & 15, low << 4
    return (entry >> 8) - 1


@inlined
def _route(routes: Any, address: Any) -> Any:
    if is_ipv6(address):
        return _route_of_ipv6(routes, high_word(address), low_word(address))
    answers, words, bits = _span(routes, 0), _span(routes, 8), ipv4(address)
    if _moved(words, 0):
        return _route_ipv4(routes, bits)
    index = _answer(answers, AHEAD_NEXT) & 0xFF
    is_current = _answer(answers, AHEAD_CHANGES) == _moved(words, TRIE_CHANGES)
    if is_current and _answer(answers, AHEAD_ADDRESSES + 4 * index) == bits:
        _put_answer(answers, AHEAD_NEXT, index + 1)
        return (_answer(answers, AHEAD_VALUES + 4 * index) + 1 & 0xFFFF_FFFF) - 1
    entry = _entry(words, TRIE_IPV4_ROOT + 4 * (bits >> 16))
    if entry >> 31:
        entry = _below(words, entry, bits >> 8 & 255)
    if entry >> 31:
        entry = _below(words, entry, bits >> 4 & 15)
    if entry >> 31:
        entry = _below(words, entry, bits & 15)
    return (entry >> 8) - 1


@method("get", ROUTES, Int)
def _get_route(routes: Any, address: Any, default: Any = None) -> Any:
    value = _route(routes, address)
    return value if value >= 0 else default


@inlined
def _match(rules: Any, key: Any) -> Any:
    if is_plain_ipv4(key):
        return _match_ipv4(rules, first(key), second(key), _src(key), _dst(key))
    return _match_rule(rules, key)


@method("get", RULES, KEY)
def _get_rule(rules: Any, key: Any, default: Any = None) -> Any:
    value = _match(rules, key)
    return value if value >= 0 else default


_filter_matches = core("filter_matches")
method("matches", KINDS[Filter], PACKET)(lambda test, packet: _filter_matches(test, packet) != 0)
