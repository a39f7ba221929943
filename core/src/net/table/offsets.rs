//! Where things lie in the tables' words. JavaScript and compiled Python look up in the same words,
//! by the copy of these numbers that `make generate` writes. They never reach C.

use super::key::KEY as KEY_WORDS;

/// The places in one kind of structure, counted in words.
#[derive(Debug)]
pub struct Offsets {
    /// The structure's name, such as `record`.
    pub name: &'static str,
    /// What it is.
    pub doc: &'static str,
    /// The name and the value of each place.
    pub places: &'static [(&'static str, usize)],
}

macro_rules! offsets {
    ($($module:ident, $doc:literal { $($(#[$meta:meta])* $name:ident = $value:expr;)* })*) => {
        $(#[doc = $doc]
        pub(super) mod $module {
            $($(#[$meta])* pub(crate) const $name: usize = $value;)*
        })*

        /// The places of all structures.
        pub static OFFSETS: &[Offsets] = &[$(Offsets {
            name: stringify!($module),
            doc: $doc,
            places: &[$((stringify!($name), $module::$name)),*],
        }),*];
    };
}

offsets! {
    table, "A flow table's first words. A link is a flow's ID plus 1, or 0 for none." {
        CAPACITY = 0;
        /// By how many bits a hash is shifted right to give a bucket.
        BUCKET_SHIFT = 2;
        /// Where the buckets start, after the records. Each is a link.
        BUCKETS = 3;
        LEN = 4;
        /// How many IDs have ever been used.
        USED = 5;
        /// A link to the first record that is free again.
        FREE = 6;
        REFUSED = 7;
        /// The secret multipliers of the hash.
        SECRETS = 16;
        RECORDS = 32;
    }
    record, "A flow's record." {
        NEXT = 0;
        /// 0 if the flow was used since the last `expire`; else when it was found idle, in milliseconds.
        IDLE = 1;
        PACKETS = 2;
        BYTES = 4;
        VALUES = 6;
        /// The key's first word is the record's tag: the key's `KIND` bits, which are 0 in a free
        /// record, and above them how often the ID has been given out.
        KEY = 10;
        PORTS = KEY + 1;
        SRC = KEY + 2;
        DST = KEY + 3;
        SIZE = KEY + super::KEY_WORDS;
    }
    tracker, "A connection table's first words. Those of its hash lie where a flow table's do." {
        /// The time in milliseconds, which moves in steps.
        NOW = 1;
        /// A NAT has two words for each outside port: the address and the port inside.
        MAPPINGS = super::table::RECORDS;
    }
    connection, "A connection's record. A link is the index of a record's first word." {
        /// A link, or at the end of a chain the complement of its bucket's index.
        NEXT = 0;
        /// When the last packet came.
        SEEN = 1;
        /// For how many milliseconds after that the connection lives.
        LIFETIME = 2;
        /// A NAT's outside port in the high half, and the first two bytes of the host's MAC address.
        OUTSIDE_PORT = 3;
        /// The other four.
        MAC = 4;
        /// The key of the packets from inside. Its first word is the record's tag: the `KIND` bits,
        /// a bit for each side whose plain packets change no state, and a count of changes.
        KEY = 6;
        PORTS = KEY + 1;
        SRC = KEY + 2;
        DST = KEY + 3;
        SIZE = KEY + super::KEY_WORDS;
    }
    trie, "A route table. Each root has an entry for every value of an address's first 16 bits." {
        /// The word that says where the next node goes.
        USED = 1;
        /// An odd number that grows with each change, also from one array to the next.
        CHANGES = 2;
        IPV4_ROOT = 16;
        IPV6_ROOT = IPV4_ROOT + (1 << 16);
        NODES = IPV6_ROOT + (1 << 16);
    }
    ahead, "What a route table has looked up ahead: addresses, and what it found for each." {
        /// The table's own word of this name at that time.
        CHANGES = 0;
        /// The index of the answer that is tried next, modulo the capacity of a batch.
        NEXT = 1;
        ADDRESSES = 16;
        /// The value for each IPv4 address, or all ones.
        VALUES = ADDRESSES + crate::Batch::CAPACITY;
        /// IPv6 has its own of the first two words, and says how many answers it has.
        IPV6_CHANGES = VALUES + crate::Batch::CAPACITY;
        IPV6_NEXT = IPV6_CHANGES + 1;
        IPV6_COUNT = IPV6_CHANGES + 2;
        /// Two words for each address: its second 32 bits, and then its first.
        IPV6_NETWORKS = IPV6_CHANGES + 4;
        /// The trie's entry for each, which is a node if a longer route lies there.
        IPV6_ENTRIES = IPV6_NETWORKS + 2 * crate::Batch::CAPACITY;
        SIZE = IPV6_ENTRIES + crate::Batch::CAPACITY;
    }
    list, "A rule list's own words. Its rules are elsewhere, and only the core searches them." {
        LEN = 1;
        SIZE = 2;
    }
    answer, "What a rule list has looked up ahead for a packet: a key of IPv4, and then this." {
        /// The first matching rule's, or all ones.
        VALUE = 4;
        SIZE = 5;
    }
}
