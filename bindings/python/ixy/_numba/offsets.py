"""Where things lie in the tables, in bytes.

Made by `make generate` from the core's tables: edit those, not this.
"""

# A flow table's first words. A link is a flow's ID plus 1, or 0 for none.
TABLE_CAPACITY = 0
TABLE_BUCKET_SHIFT = 8
TABLE_BUCKETS = 12
TABLE_LEN = 16
TABLE_USED = 20
TABLE_FREE = 24
TABLE_REFUSED = 28
TABLE_SECRETS = 64
TABLE_RECORDS = 128

# A flow's record.
RECORD_NEXT = 0
RECORD_IDLE = 4
RECORD_PACKETS = 8
RECORD_BYTES = 16
RECORD_VALUES = 24
RECORD_KEY = 40
RECORD_PORTS = 44
RECORD_SRC = 48
RECORD_DST = 52
RECORD_SIZE = 80

# A connection table's first words. Those of its hash lie where a flow table's do.
TRACKER_NOW = 4
TRACKER_MAPPINGS = 128

# A connection's record. A link is the index of a record's first word.
CONNECTION_NEXT = 0
CONNECTION_SEEN = 4
CONNECTION_LIFETIME = 8
CONNECTION_OUTSIDE_PORT = 12
CONNECTION_MAC = 16
CONNECTION_KEY = 24
CONNECTION_PORTS = 28
CONNECTION_SRC = 32
CONNECTION_DST = 36
CONNECTION_SIZE = 64

# A route table. Each root has an entry for every value of an address's first 16 bits.
TRIE_USED = 4
TRIE_CHANGES = 8
TRIE_IPV4_ROOT = 64
TRIE_IPV6_ROOT = 262208
TRIE_NODES = 524352

# What a route table has looked up ahead: addresses, and what it found for each.
AHEAD_CHANGES = 0
AHEAD_NEXT = 4
AHEAD_ADDRESSES = 64
AHEAD_VALUES = 1088
AHEAD_IPV6_CHANGES = 2112
AHEAD_IPV6_NEXT = 2116
AHEAD_IPV6_COUNT = 2120
AHEAD_IPV6_NETWORKS = 2128
AHEAD_IPV6_ENTRIES = 4176
AHEAD_SIZE = 5200

# A rule list's own words. Its rules are elsewhere, and only the core searches them.
LIST_LEN = 4
LIST_SIZE = 8

# What a rule list has looked up ahead for a packet: a key of IPv4, and then this.
ANSWER_VALUE = 16
ANSWER_SIZE = 20
