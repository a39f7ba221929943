// Made by `make generate` from the core's tables: edit those, not this.

/** A flow table's first words. A link is a flow's ID plus 1, or 0 for none. */
export const enum TableWord {
  Capacity = 0,
  BucketShift = 2,
  Buckets = 3,
  Len = 4,
  Used = 5,
  Free = 6,
  Refused = 7,
  Secrets = 16,
  Records = 32,
}

/** A flow's record. */
export const enum RecordWord {
  Next = 0,
  Idle = 1,
  Packets = 2,
  Bytes = 4,
  Values = 6,
  Key = 10,
  Ports = 11,
  Src = 12,
  Dst = 13,
  Size = 20,
}

/** A connection table's first words. Those of its hash lie where a flow table's do. */
export const enum TrackerWord {
  Now = 1,
  Mappings = 32,
}

/** A connection's record. A link is the index of a record's first word. */
export const enum ConnectionWord {
  Next = 0,
  Seen = 1,
  Lifetime = 2,
  OutsidePort = 3,
  Mac = 4,
  Key = 6,
  Ports = 7,
  Src = 8,
  Dst = 9,
  Size = 16,
}

/** A route table. Each root has an entry for every value of an address's first 16 bits. */
export const enum TrieWord {
  Used = 1,
  Changes = 2,
  Ipv4Root = 16,
  Ipv6Root = 65552,
  Nodes = 131088,
}

/** What a route table has looked up ahead: addresses, and what it found for each. */
export const enum AheadWord {
  Changes = 0,
  Next = 1,
  Addresses = 16,
  Values = 272,
  Ipv6Changes = 528,
  Ipv6Next = 529,
  Ipv6Count = 530,
  Ipv6Networks = 532,
  Ipv6Entries = 1044,
  Size = 1300,
}

/** A rule list's own words. Its rules are elsewhere, and only the core searches them. */
export const enum ListWord {
  Len = 1,
  Size = 2,
}

/** What a rule list has looked up ahead for a packet: a key of IPv4, and then this. */
export const enum AnswerWord {
  Value = 4,
  Size = 5,
}
