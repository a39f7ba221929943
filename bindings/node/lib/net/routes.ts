// Longest-prefix match. The core builds the trie; the walk is the twin of its own.

import { invalid, whole } from "../error.js";
import { native, own } from "../native.js";
import { bytesOf } from "./build.js";
import { FRAME } from "./frame.js";
import { Layer } from "./generated/layers.js";
import { AheadWord, TrieWord } from "./generated/offsets.js";
import { hasHeaders, type Headers } from "./headers.js";
import type { NextHop } from "./next-hop.js";
import { toAddress, wordsOf } from "./values.js";
import { release } from "./words.js";

// V8 builds constants into the code, whereas it looks an import up at each use.
const isParsable = hasHeaders;
const frameOf: typeof FRAME = FRAME;
const ipv6 = new DataView(new ArrayBuffer(16));

/** @internal The addon's handle of a table. */
export let routesIdOf: (table: RouteTable) => number;

/** Maps IPv4 and IPv6 prefixes to numbers, and finds the longest prefix that has an address. */
export class RouteTable implements Iterable<[prefix: string, value: number]> {
  readonly #id = own(this, "routes", native.routesNew());
  #words = new Int32Array(native.routesWords(this.#id));
  /** What the core has looked up ahead for a batch. */
  readonly #answers = new Int32Array(native.routesAnswers(this.#id));

  /** The value for an address, or for a packet's destination; `undefined` without a route. */
  get(address: number | bigint | string | Headers): number | undefined {
    this.#follow();
    if (typeof address === "number" && address >>> 0 === address) {
      return this.#getIpv4(address | 0);
    }
    if (!isParsable(address)) return find(this.#words, address);
    const { view, layers, network } = address[frameOf]();
    if (layers & Layer.Ipv4) return this.#getIpv4(view.getInt32((network + 16) | 0));
    return layers & Layer.Ipv6 ? this.#getIpv6(view, (network + 24) | 0) : undefined;
  }

  #getIpv4(address: number): number | undefined {
    const answers = this.#answers;
    const next = answers[AheadWord.Next] & 0xff;
    const isCurrent = answers[AheadWord.Changes] === this.#words[TrieWord.Changes];
    if (!isCurrent || answers[AheadWord.Addresses + next] !== address) {
      return findIpv4(this.#words, address);
    }
    answers[AheadWord.Next] = next + 1;
    const value = answers[AheadWord.Values + next];
    return value < 0 ? undefined : value;
  }

  #getIpv6(view: DataView, at: number): number | undefined {
    const answers = this.#answers;
    const next = answers[AheadWord.Ipv6Next];
    if (
      next < answers[AheadWord.Ipv6Count] &&
      answers[AheadWord.Ipv6Networks + 2 * next] === view.getInt32(at + 4) &&
      answers[AheadWord.Ipv6Networks + 2 * next + 1] === view.getInt32(at) &&
      answers[AheadWord.Ipv6Changes] === this.#words[TrieWord.Changes]
    ) {
      answers[AheadWord.Ipv6Next] = next + 1;
      const entry = answers[AheadWord.Ipv6Entries + next];
      if (entry >= 0) return entry > 0xff ? (entry >> 8) - 1 : undefined;
    }
    return findIpv6(this.#words, view, at);
  }

  /** Adds or changes the route for a prefix like `10.1.0.0/16`, or for one address. */
  insert(prefix: string, value: number): void {
    native.routesInsert(this.#id, text(prefix), whole("a route's value", value));
    this.#follow();
  }

  /** Removes the route for exactly `prefix`, and says whether there was one. */
  remove(prefix: string): boolean {
    return native.routesRemove(this.#id, text(prefix));
  }

  /** Replaces all routes, or on an error none. */
  replace(routes: Iterable<readonly [prefix: string, value: number]>): void {
    if (!routes?.[Symbol.iterator]) throw invalid("routes", routes, "[prefix, value] pairs");
    const all = [...routes];
    const prefixes = all.map((route) => text(route?.[0]));
    const values = all.map((route) => whole("a route's value", route[1]));
    native.routesReplace(this.#id, prefixes, values);
    this.#follow();
  }

  /**
   * Replaces all routes with those of `table` in what `ip route` prints, or on an error none.
   * Returns their distinct next hops: a route's value is `first` plus the index of its own.
   */
  load(lines: string | Uint8Array, first = 0, table: string | number = "main"): NextHop[] {
    const bytes = bytesOf("the routes", lines);
    const name = typeof table === "string" ? table : String(whole("table", table));
    const hops = native.routesLoad(this.#id, bytes, whole("first", first), name);
    this.#follow();
    return hops;
  }

  /** How many routes there are. */
  get size(): number {
    return native.routesSize(this.#id);
  }

  /** All routes, in order. */
  [Symbol.iterator](): Iterator<[prefix: string, value: number]> {
    return native.routesList(this.#id).values();
  }

  /** A change on any thread may have moved the table to other words, which word 0 says. */
  #follow(): void {
    if (this.#words[0] !== 0) this.#takeWords();
  }

  #takeWords(): void {
    const old = this.#words;
    this.#words = new Int32Array(native.routesWords(this.#id));
    release(old);
  }

  static {
    routesIdOf = (table) => table.#id;
  }
}

function text(prefix: string): string {
  if (typeof prefix === "string") return prefix;
  throw invalid("the prefix", prefix, "text, like 10.1.0.0/16");
}

function find(words: Int32Array, source: number | bigint | string): number | undefined {
  const address = toAddress("the address", source);
  if (typeof address === "number") return findIpv4(words, address | 0);
  wordsOf(address).forEach((word, index) => ipv6.setUint32(4 * index, word));
  return findIpv6(words, ipv6, 0);
}

function findIpv4(words: Int32Array, address: number): number | undefined {
  let entry = words[TrieWord.Ipv4Root + (address >>> 16)];
  if (entry < 0) entry = words[~entry + ((address >>> 8) & 255)];
  for (let shift = 4; entry < 0; shift -= 4) entry = words[~entry + ((address >>> shift) & 15)];
  return entry > 0xff ? (entry >> 8) - 1 : undefined;
}

function findIpv6(words: Int32Array, view: DataView, at: number): number | undefined {
  let entry = words[TrieWord.Ipv6Root + view.getUint16(at)];
  if (entry < 0) entry = words[~entry + view.getUint8(at + 2)];
  for (let nibble = 6; entry < 0; nibble++) {
    const byte = view.getUint8(at + (nibble >> 1));
    entry = words[~entry + (nibble & 1 ? byte & 15 : byte >> 4)];
  }
  return entry > 0xff ? (entry >> 8) - 1 : undefined;
}
