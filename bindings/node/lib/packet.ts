/// <reference lib="esnext.disposable" preserve="true" />

// A batch, the checked view of one of its packets, and the loops that move one over a whole batch.
//
// All that touches a packet's bytes is here and small, so that V8 inlines it into the script. The
// three share a file because `Packet` and `Batch` name each other, and only code within `Packet` can
// reach the private fields that the loops set.

import { isUint8Array } from "node:util/types";
import { invalid, IxyError, whole } from "./error.js";
import { Mirror, type Views } from "./mirror.js";
import { Column, fast, Header, native } from "./native.js";
import { bytesOf } from "./net/build.js";
import {
  isPlainToPop,
  isPlainToPush,
  preparedOf,
  type TunnelHeader,
  writePlain,
} from "./net/encapsulation.js";
import { FRAME, PARSE, PATCH, SET_INNER } from "./net/frame.js";
import { Frame, hasHeaders, Headers, type Inner } from "./net/headers.js";
import { innerOf } from "./net/inner.js";
import { parseFrame, takeSummary } from "./net/parser.js";
import { toIpv4, toNumber } from "./net/values.js";
import { workerAtHand } from "./outbox.js";
import { checkVerdict } from "./verdict.js";

/** A buffer has room for so many bytes from the start of its packet, for padding. */
const MIN_FRAME = 60;

/** Stands in until a packet is first parsed, so that one whose headers nobody reads has no frame. */
const UNPARSED: Frame = new Frame(new DataView(new ArrayBuffer(0)), {
  [FRAME]: () => UNPARSED,
  [PARSE]: () => [],
  [PATCH]: () => undefined,
  [SET_INNER]: () => undefined,
});

/** @internal */
export let mirrorOf: (batch: Batch) => Mirror<Packet>;
/** @internal */
export let isPacket: (value: unknown) => value is Packet;
/** @internal Without the check that it is still there. */
export let indexOfPacket: (packet: Packet) => number;
/** @internal */
export let mirrorOfPacket: (packet: Packet) => Mirror<Packet>;
/** Points a packet at an entry of its batch, by default at its own again. */
let aim: (packet: Packet, index?: number) => Packet;
/** Makes a packet stale, for good. */
let retire: (packet: Packet) => void;
/** Calls `action` for each packet that is not dropped. */
let visit: (mirror: Mirror<Packet>, action: (packet: Packet) => void) => void;
/** @internal The loop that gives each packet its verdict, for a batch that no script can reach. */
export let judgeOf: (mirror: Mirror<Packet>) => Judge;
/** @internal */
export type Judge = (handler: Handler, from: number, startsSlice: boolean) => void;

/**
 * Decides where a packet goes: it returns the index of a queue, `DROP`, `FLOOD`, `DEFER`, a
 * `dropReason`, `toWorker` or a verdict for the host. `from` is the index of the queue that
 * received it. A number that is no verdict ends the run with `InvalidArgument`.
 */
export type Handler = (packet: Packet, from: number) => number;

/**
 * One packet of a batch: its bytes, in place, and what is known about it. Once the batch has been
 * sent, received into or cleared, the packet is stale and every use of it throws. Offsets count
 * from the Ethernet header. An offset outside the packet, or a value that does not fit, throws
 * `InvalidArgument`: nothing wraps.
 */
export class Packet extends Headers {
  readonly #mirror: Mirror<Packet>;
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  /** -1 once the packet is stale. */
  #index = -1;
  #start = 0;
  /** 0 once the packet is stale or has moved, so that the bounds check covers that too. */
  #length = 0;
  /** Whatever moves the packet, or may move its headers, clears the frame's `layers`. */
  #frame = UNPARSED;

  /** A packet comes from its batch. */
  constructor(madeByIxy: never);
  /** @internal */
  constructor(mirror: Mirror<Packet>);
  constructor(mirror: Mirror<Packet>) {
    super();
    this.#mirror = mirror;
    this.#bytes = mirror.memory.bytes;
    this.#view = mirror.memory.view;
  }

  /** Its index in the batch. */
  get index(): number {
    return this.#live();
  }

  /** Its length in bytes, without a CRC. */
  get length(): number {
    if (this.#length === 0) this.#live();
    return this.#length;
  }

  /** The byte at `offset`, counted from the start of the Ethernet header. */
  getUint8(offset: number): number {
    return this.#view.getUint8(this.#place(offset, 1));
  }

  /** The two bytes at `offset`, in network byte order. */
  getUint16(offset: number): number {
    return this.#view.getUint16(this.#place(offset, 2));
  }

  /** The four bytes at `offset`, in network byte order. */
  getUint32(offset: number): number {
    return this.#view.getUint32(this.#place(offset, 4));
  }

  /** Writes the byte at `offset`. */
  setUint8(offset: number, value: number): void {
    if (typeof value !== "number" || (value & 0xff) !== value) whole("the value", value, 0xff);
    this.#view.setUint8(this.#place(offset, 1), value);
    this.#forgetHeaders();
  }

  /** Writes two bytes at `offset`, in network byte order. */
  setUint16(offset: number, value: number): void {
    if (typeof value !== "number" || (value & 0xffff) !== value) whole("the value", value, 0xffff);
    this.#view.setUint16(this.#place(offset, 2), value);
    this.#forgetHeaders();
  }

  /** Writes four bytes at `offset`, in network byte order. */
  setUint32(offset: number, value: number): void {
    if (typeof value !== "number" || value >>> 0 !== value) whole("the value", value);
    this.#view.setUint32(this.#place(offset, 4), value);
    this.#forgetHeaders();
  }

  /** A copy of its bytes from `start` up to `end`: all of them unless told. */
  bytes(start = 0, end = this.length): Buffer {
    whole("start", start, whole("end", end, this.length));
    return Buffer.from(this.#bytes.subarray(this.#start + start, this.#start + end));
  }

  /** Copies `bytes` into the packet at `offset`. They must fit its length. */
  set(bytes: Uint8Array, offset = 0): void {
    if (!isUint8Array(bytes)) throw invalid("bytes", bytes, "a Uint8Array or a Buffer");
    this.#live();
    this.#bytes.set(bytes, this.#place(offset, lengthOf(bytes)));
    this.#frame.layers = 0;
  }

  /**
   * Its bytes in place, meaningful until the batch is sent or the packet resized. Used after that,
   * the view shows or spoils other packets, though it never crashes the process. Its `buffer` is
   * the whole pool.
   */
  unsafeView(): Uint8Array {
    const { length } = this;
    this.#frame.layers = 0;
    return new Uint8Array(this.#mirror.memory.lend(this.#mirror.id), this.#start, length);
  }

  /** Marks it, so that sending the batch frees it instead. */
  drop(): void {
    this.#mirror.drop(this.#live());
  }

  /** Whether it has been dropped. */
  get isDropped(): boolean {
    return this.#mirror.fates[this.#live()] !== 0;
  }

  /** By how many bytes it can grow at the front. */
  get headroom(): number {
    return fast.headroom(this.#mirror.id, this.#live());
  }

  /** By how many bytes it can grow at the end. */
  get tailroom(): number {
    return fast.tailroom(this.#mirror.id, this.#live());
  }

  /** Sets its length, by cutting the end or adding zeros to it. */
  resize(length: number): void {
    fast.resize(this.#mirror.id, this.#live(), whole("length", length));
    this.#refresh();
  }

  /** Puts `count` zeros in front, for a header. */
  growFront(count: number): void {
    fast.growFront(this.#mirror.id, this.#live(), whole("count", count));
    this.#refresh();
  }

  /** Removes the first `count` bytes. */
  trimFront(count: number): void {
    fast.trimFront(this.#mirror.id, this.#live(), whole("count", count));
    this.#refresh();
  }

  /** Makes it a copy of `frame`: a reply from `build`, say. */
  replace(frame: Uint8Array): void {
    if (!isUint8Array(frame)) throw invalid("the frame", frame, "a Uint8Array or a Buffer");
    this.resize(lengthOf(frame));
    this.set(frame);
  }

  /** Adds an outermost VLAN tag. For the outer tag of QinQ, `tpid` is 0x88a8. */
  pushVlan(id: number, tpid = 0x8100): void {
    whole("vlan.id", id, 0xfff);
    fast.pushVlan(this.#mirror.id, this.#live(), id, whole("tpid", tpid, 0xffff));
    this.#refresh();
  }

  /** Removes the outermost VLAN tag, if there is one, and returns its ID. */
  popVlan(): number | undefined {
    const id = this.vlan?.id;
    if (id === undefined) return undefined;
    fast.popVlan(this.#mirror.id, this.#live());
    this.#refresh();
    return id;
  }

  /** The packet that it carries in a tunnel or quotes as an ICMP error. */
  get inner(): Inner | undefined {
    return innerOf(this);
  }

  /** Puts it into a tunnel, and fills in the header's lengths and checksums. */
  pushTunnel(header: TunnelHeader): void {
    const frame = this[FRAME]();
    const prepared = preparedOf(header);
    const mirror = this.#mirror;
    const size = prepared.bytes.length;
    const fits = size <= mirror.memory.headroom(this.#start) && size + this.#length <= 0xffff;
    if (fits && isPlainToPush(frame, prepared)) {
      writePlain(frame, this.#bytes, prepared, this.#length);
      mirror.shift(this.#live(), this.#start - size, this.#length + size);
    } else fast.pushTunnel(mirror.id, this.#live(), prepared.id);
    this.#refresh();
  }

  /** Makes it the packet that its tunnel carries, and says whether it could. */
  popTunnel(): boolean {
    const frame = this[FRAME]();
    const mirror = this.#mirror;
    const { memory } = mirror;
    const start = frame.payload + 8;
    if (isPlainToPop(frame) && memory.headroom(start) + MIN_FRAME <= memory.stride) {
      mirror.shift(this.#live(), start, frame.end - start);
    } else if (!fast.popTunnel(mirror.id, this.#live())) return false;
    this.#refresh();
    return true;
  }

  /** Replaces the payload, and puts lengths and checksums right. */
  setPayload(payload: Uint8Array | string): void {
    native.setPayload(this.#mirror.id, this.#live(), bytesOf("the payload", payload));
    this.#refresh();
  }

  /**
   * Sets the source address and port of TCP, UDP or ICMP over IPv4, and keeps all checksums right.
   * An ICMP query's port is its identifier, and an error's is in the packet that it quotes.
   */
  setSource(ip: number | string, port: number): void {
    this.#setEndpoint(0, toIpv4("the address", ip), toNumber("the port", port, 0xffff));
  }

  /** The same for the destination. */
  setDestination(ip: number | string, port: number): void {
    this.#setEndpoint(1, toIpv4("the address", ip), toNumber("the port", port, 0xffff));
  }

  #setEndpoint(end: number, ip: number, port: number): void {
    const frame = this.#frame.layers ? this.#frame : this.#parse();
    if (frame.putEndpoint(end, ip, port)) return;
    fast.setEndpoint(this.#mirror.id, this.#live(), end, ip >>> 0, port);
  }

  /** Computes the checksums anew, after bytes have been written that are not fields. */
  fillChecksums(): void {
    fast.fillChecksums(this.#mirror.id, this.#live());
  }

  /** Moves it to the end of another batch. Here it counts as dropped, and is stale. */
  moveTo(batch: Batch): void {
    const other = mirrorOf(batch);
    fast.moveTo(this.#mirror.id, this.#live(), other.id);
    other.sync();
    this.#mirror.markMoved(this.#index);
    this.#refresh();
  }

  /** Appends a copy of it, with its metadata, to another batch. */
  copyTo(batch: Batch): void {
    const other = mirrorOf(batch);
    fast.copyTo(this.#mirror.id, this.#live(), other.id);
    other.sync();
  }

  /**
   * Within a run, sends a copy of it as it is now: on the queue `to`, or by the other ports for
   * `FLOOD`. The copy leaves before the batch at hand, and waits for room if that would.
   */
  sendCopy(to: number): void {
    const index = this.#live();
    fast.sendCopy(workerAtHand(), this.#mirror.id, index, whole("to", to));
  }

  /** The `id` of the port that received or made it. */
  get ingress(): number {
    return this.#mirror.arrays.ingresses[this.#row(Column.Ingress)];
  }

  /** The hash by which the NIC chose its queue, or 0. */
  get rssHash(): number {
    return this.#mirror.arrays.rssHashes[this.#row(Column.RssHash)];
  }

  /** Its length on the wire: more than `length` if a capture cut it short. */
  get wireLength(): number {
    return (this.#mirror.arrays.uncaptured[this.#row(Column.Uncaptured)] + this.#length) >>> 0;
  }

  /**
   * When it was captured, if its port knows: nanoseconds since the Unix epoch. Assign it for a
   * capture file to record.
   */
  get timestamp(): bigint | undefined {
    const row = this.#row(Column.Timestamp);
    return this.#mirror.arrays.flags[row] ? this.#mirror.arrays.timestamps[row] : undefined;
  }

  set timestamp(time: bigint) {
    if (typeof time !== "bigint" || BigInt.asUintN(64, time) !== time) {
      throw invalid("timestamp", time, "a bigint from 0 to 2n ** 64n - 1n");
    }
    this.#mirror.arrays.timestamps[this.#live()] = time;
    fast.storeTimestamp(this.#mirror.id, this.#index);
  }

  /** A 32-bit number of the program's own, 0 at first, that stays with it until it is sent. */
  get mark(): number {
    return this.#mirror.arrays.marks[this.#row(Column.Mark)];
  }

  set mark(mark: number) {
    const { marks, header } = this.#mirror.arrays;
    marks[this.#row(Column.Mark)] = whole("mark", mark);
    header[Header.Marked] = 1;
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    if (this.#isStale()) return "Packet (stale)";
    return `Packet { index: ${this.#index}, length: ${this.#length} }`;
  }

  /** Where in the pool the `size` bytes at `offset` are. */
  #place(offset: number, size: number): number {
    // In this form V8 drops the check after a script's own `packet.length > offset`.
    if (typeof offset === "number" && offset >>> 0 === offset && offset + size - 1 < this.#length) {
      return (this.#start + offset) | 0;
    }
    throw this.#refusal(offset, size);
  }

  /** V8 drops this for a handler that reads no headers. */
  #forgetHeaders(): void {
    if (this.#frame !== UNPARSED) this.#frame.layers = 0;
  }

  #refusal(offset: number, size: number): IxyError {
    this.#live();
    whole("the offset", offset);
    const asked = size === 1 ? `byte ${offset} is` : `bytes ${offset} to ${offset + size - 1} are`;
    return new IxyError("InvalidArgument", `${asked} not within a packet of ${this.#length} bytes`);
  }

  #refresh(): void {
    aim(this);
    this.#mirror.refresh(this.#index);
  }

  #isStale(): boolean {
    return this.#index < 0 || this.#mirror.hasMoved(this.#index);
  }

  #live(): number {
    if (this.#isStale()) throw stale();
    return this.#index;
  }

  #row(column: Column): number {
    const index = this.#live();
    this.#mirror.load(column);
    return index;
  }

  /** @internal */
  [FRAME](): Frame {
    return this.#frame.layers ? this.#frame : this.#parse();
  }

  /** @internal */
  [PARSE](depth = 0): ArrayLike<number> {
    if (depth) fast.parseInner(this.#mirror.id, this.#live(), depth);
    else fast.parse(this.#mirror.id, this.#live());
    return this.#mirror.arrays.parsed;
  }

  /** @internal */
  [SET_INNER](depth: number, field: number, words: number[]): void {
    fast.setInner(this.#mirror.id, this.#live(), depth, field, ...words);
  }

  /** @internal */
  [PATCH](covering: number, change: number): void {
    fast.patch(this.#mirror.id, this.#live(), covering, change);
  }

  #parse(): Frame {
    if (this.#frame === UNPARSED) this.#frame = new Frame(this.#view, this);
    parseFrame(this.#frame, this.#start, this.#start + this.length);
    return this.#frame;
  }

  static {
    mirrorOfPacket = (packet) => packet.#mirror;
    indexOfPacket = (packet) => packet.#index;
    const isParsable: typeof hasHeaders = hasHeaders;
    isPacket = (value) => isParsable(value) && #index in value;

    aim = (packet, index = packet.#index) => {
      const { offsets, lengths } = packet.#mirror.arrays;
      packet.#index = index;
      packet.#start = offsets[index] | 0;
      packet.#length = lengths[index];
      packet.#frame.layers = 0;
      return packet;
    };

    retire = (packet) => {
      packet.#index = -1;
      packet.#length = 0;
      packet.#frame.layers = 0;
    };

    visit = (mirror, action) => {
      const { fates, length } = mirror;
      const { offsets, lengths } = mirror.arrays;
      const cursor = (mirror.cursor = new Packet(mirror));
      try {
        // An action that sends the batch takes the cursor away.
        for (let index = 0; index < length && mirror.cursor === cursor; index++) {
          if (fates[index]) continue;
          cursor.#index = index;
          cursor.#start = offsets[index] | 0;
          cursor.#length = lengths[index];
          cursor.#frame.layers = 0;
          action(cursor);
        }
      } finally {
        retire(cursor);
        if (mirror.cursor === cursor) mirror.cursor = undefined;
      }
    };

    // V8 builds the addresses of constant arrays into these loops.
    judgeOf = (mirror) => {
      const { offsets, lengths, summaries, verdicts } = mirror.arrays;
      // Constants, which a variable and an import are not.
      const [leave, unparsed, check, take] = [retire, UNPARSED, checkVerdict, takeSummary];
      const point = (cursor: Packet, index: number): void => {
        cursor.#index = index;
        cursor.#start = offsets[index] | 0;
        cursor.#length = lengths[index];
      };
      const summaryOf = (index: number): number => summaries[index] | 0;
      const give = (index: number, verdict: number): void =>
        void (verdicts[index] = check(verdict));
      /** The last handler that read headers, and its cursor for this time slice. */
      let reader: Handler | undefined;
      let kept: Packet | undefined;

      // As nothing else knows of this cursor, it stays in registers where the handler is inlined.
      const byBytes = (handler: Handler, from: number): void => {
        const { length } = mirror;
        const cursor = new Packet(mirror);
        from |= 0; // V8 would check its type for each packet.
        try {
          for (let index = 0; index < length; index++) {
            point(cursor, index);
            cursor.#forgetHeaders();
            give(index, handler(cursor, from));
          }
        } finally {
          leave(cursor);
        }
        if (cursor.#frame !== unparsed) [reader, kept] = [handler, undefined];
      };

      // Parsing here keeps calls out of the getters.
      const byHeaders = (handler: Handler, from: number, cursor: Packet): void => {
        const { length } = mirror;
        const frame = cursor.#frame;
        from |= 0;
        mirror.load(Column.Summary);
        try {
          for (let index = 0; index < length; index++) {
            point(cursor, index);
            const summary = summaryOf(index);
            if (summary !== 0) take(frame, summary, cursor.#start);
            else parseFrame(frame, cursor.#start, cursor.#start + cursor.#length);
            give(index, handler(cursor, from));
          }
        } finally {
          leave(cursor);
        }
      };

      return (handler, from, startsSlice) => {
        if (handler !== reader) return byBytes(handler, from);
        if (startsSlice || !kept || kept.#view !== mirror.memory.view) {
          kept = new Packet(mirror);
          kept.#frame = new Frame(kept.#view, kept);
        }
        byHeaders(handler, from, kept);
      };
    };
  }
}

const VIEWS: Views<Packet> = { make: (mirror) => new Packet(mirror), aim: aim!, retire: retire! };

/**
 * Up to 256 packets, which it owns. Make one and reuse it from call to call. Dropping a packet
 * only marks it, so indices hold until the batch is sent.
 */
export class Batch implements Iterable<Packet> {
  /** The most packets in a batch. */
  static readonly CAPACITY: number = fast.capacity;

  readonly #mirror = new Mirror(VIEWS);

  /** How many packets there are, dropped ones included. */
  get length(): number {
    return this.#mirror.length;
  }

  /** Whether the packets came from a source that waits rather than lose frames, like a file. */
  get canWait(): boolean {
    return fast.canWait(this.#mirror.id) !== 0;
  }

  /** The packet at `index`, even a dropped one. Throws past the end, and for one that moved away. */
  packet(index: number): Packet {
    const mirror = this.#mirror;
    if (whole("index", index) >= mirror.length) {
      const message = `there is no packet ${index} in a batch of ${mirror.length}`;
      throw new IxyError("InvalidArgument", message);
    }
    if (mirror.hasMoved(index)) {
      throw new IxyError("Stale", `packet ${index} has moved to another batch`);
    }
    return mirror.pin(index);
  }

  /**
   * Calls `action` for each packet that is not dropped. This is the fast loop: it moves one
   * `Packet` over the batch, so do not keep that from one call to the next.
   */
  forEach(action: (packet: Packet) => void): void {
    if (typeof action !== "function") throw invalid("the action", action, "a function");
    if (this.#mirror.cursor) for (const packet of this) action(packet);
    else if (this.#mirror.length > 0) visit(this.#mirror, action);
  }

  /** The packets that are not dropped, each as an object of its own. */
  *[Symbol.iterator](): Generator<Packet, void> {
    const mirror = this.#mirror;
    const { generation, length } = mirror;
    for (let index = 0; index < length && mirror.generation === generation; index++) {
      if (!mirror.fates[index]) yield mirror.pin(index);
    }
  }

  /** Frees all packets, which count as discarded. */
  clear(): void {
    this.#mirror.clear();
  }

  /** Clears the batch, for `using`. */
  [Symbol.dispose](): void {
    this.clear();
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Batch { length: ${this.length} }`;
  }

  static {
    mirrorOf = (batch) => {
      if (typeof batch === "object" && batch !== null && #mirror in batch) return batch.#mirror;
      throw invalid("the batch", batch, "a Batch");
    };
  }
}

/** The length that a copy goes by, whatever a subclass says. */
function lengthOf(bytes: Uint8Array): number {
  return Reflect.get(Uint8Array.prototype, "length", bytes);
}

function stale(): IxyError {
  return new IxyError(
    "Stale",
    "this packet is gone: it was sent, moved or freed, or the loop that lent it is over" +
      "\n  keep packet.bytes(), or move the packet to a batch of your own",
  );
}
