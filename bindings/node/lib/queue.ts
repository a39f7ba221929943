// The packet path as scripts see it: receive, send, allocate.

import { isUint8Array } from "node:util/types";
import { Batch, mirrorOf } from "./batch.js";
import { blockingLimit, invalid, IxyError, whole } from "./error.js";
import { fast, native, own } from "./native.js";
import { checkVerdict } from "./packet.js";
import type { Port } from "./port.js";
import { type WaitOptions, waitFor } from "./waiting.js";

/** The verdict that drops a packet. */
export const DROP: number = fast.drop;

/** @internal The addon's handles for these queues. */
export let idsOf: (queues: readonly Queue[]) => number[];

/** @internal What a queue knows of its port. */
export interface Home {
  readonly port: Port;
  /** The batches that the port's queues own, which closing it clears. */
  readonly batches: Batch[];
}

/** The batch of `sendFrame`, which is empty between its calls. */
let single: Batch | undefined;

/** One receive ring and one transmit ring of a port, for one thread at a time. */
export class Queue {
  readonly #home: Home;
  readonly #index: number;
  /** A port becomes a queue only when it is first used as one. */
  readonly #take: () => number;
  #taken = -1;
  #batch: Batch | undefined;

  /** A queue comes from `port.queue`. */
  constructor(home: never, index: never, id: never);
  /** @internal */
  constructor(home: Home, index: number, id: number | (() => number));
  constructor(home: Home, index: number, id: number | (() => number)) {
    if (id === undefined) {
      throw new IxyError("InvalidArgument", "queues come from port.queue()");
    }
    this.#home = home;
    this.#index = index;
    this.#take = typeof id === "function" ? id : () => id;
    if (typeof id === "number") this.#id();
  }

  /** The queue's port. */
  get port(): Port {
    return this.#home.port;
  }

  /** The queue's index in its port. */
  get index(): number {
    return this.#index;
  }

  /**
   * Fills `batch` with the packets that have arrived, `limit` at most, and returns it. It never
   * blocks. Whatever the batch still held is freed first. Without a batch it uses the queue's own,
   * the same one each time.
   */
  recv(batch: Batch = this.#ownBatch(), limit: number = Batch.CAPACITY): Batch {
    const mirror = mirrorOf(batch);
    try {
      fast.recv(this.#id(), mirror.id, whole("limit", limit));
    } finally {
      mirror.sync();
    }
    return batch;
  }

  /** Whether the source is finite and all received, and what was sent has left. */
  get ended(): boolean {
    return fast.ended(this.#id()) !== 0;
  }

  /** Like the function `wait`, for this queue alone. */
  async wait(options?: WaitOptions): Promise<boolean> {
    return await waitFor([this.#id()], options);
  }

  /**
   * Sends the packets that fit the ring, drops and counts the rest, and says how many it sent. With
   * a `timeout` it first blocks for up to that many milliseconds for room. The batch ends up empty.
   */
  send(batch: Batch, timeout = 0): number {
    const mirror = mirrorOf(batch);
    try {
      return fast.send(this.#id(), mirror.id, blockingLimit(timeout));
    } finally {
      mirror.sync();
    }
  }

  /** Sends as a forwarder should: it blocks until there is room if the batch `canWait`. */
  forward(batch: Batch): number {
    const mirror = mirrorOf(batch);
    try {
      return fast.forward(this.#id(), mirror.id);
    } finally {
      mirror.sync();
    }
  }

  /** Sends the packets that fit the ring, and leaves the rest at the front of the batch. */
  trySend(batch: Batch): number {
    const mirror = mirrorOf(batch);
    try {
      return fast.trySend(this.#id(), mirror.id);
    } finally {
      mirror.sync();
    }
  }

  /** Sends a copy of one frame, such as an ARP request, and says whether the ring had room. */
  sendFrame(frame: Uint8Array): boolean {
    const batch = (single ??= new Batch());
    try {
      this.fill(batch, 1, frame);
      return this.send(batch) === 1;
    } finally {
      batch.clear();
    }
  }

  /** Blocks until all accepted packets have left; throws after `timeout` milliseconds. */
  flush(timeout = 1000): void {
    fast.flush(this.#id(), blockingLimit(timeout));
  }

  /** Appends `count` packets of `length` zeros to `batch`; with an error, none. */
  alloc(batch: Batch, count: number, length: number): void {
    const mirror = mirrorOf(batch);
    fast.alloc(this.#id(), mirror.id, whole("count", count), whole("length", length));
    mirror.sync();
  }

  /** Appends `count` copies of `frame` to `batch`; with an error, none. */
  fill(batch: Batch, count: number, frame: Uint8Array): void {
    const mirror = mirrorOf(batch);
    if (!isUint8Array(frame)) throw invalid("frame", frame, "a Uint8Array or a Buffer");
    native.fill(this.#id(), mirror.id, whole("count", count), frame);
    mirror.sync();
  }

  /** Gives the queue up for its two halves. Each half refuses the other's calls. */
  split(): [rx: Queue, tx: Queue] {
    const [rx, tx] = native.queueSplit(this.#id());
    return [new Queue(this.#home, this.#index, rx), new Queue(this.#home, this.#index, tx)];
  }

  /** Gives the queue up for a token, which any thread of this process can `redeem` once. */
  transfer(): string {
    return native.queueTransfer(this.#id());
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Queue { port: ${JSON.stringify(this.port.name)}, index: ${this.#index} }`;
  }

  #id(): number {
    if (this.#taken < 0) this.#taken = own(this, "queue", this.#take());
    return this.#taken;
  }

  #ownBatch(): Batch {
    if (!this.#batch) this.#home.batches.push((this.#batch = new Batch()));
    return this.#batch;
  }

  static {
    const idOf = (queue: Queue): number => {
      if (typeof queue === "object" && queue !== null && #id in queue) return queue.#id();
      throw invalid("a queue", queue, "a Queue or a Port");
    };
    idsOf = (queues) => {
      if (!Array.isArray(queues)) throw invalid("queues", queues, "an array of queues or ports");
      const ids = Array.from(queues, idOf);
      const twice = ids.findIndex((id, position) => ids.indexOf(id) < position);
      if (twice >= 0) throw invalid(`queue ${twice}`, queues[twice], "listed only once");
      return ids;
    };
  }
}

/**
 * Sends each packet on the queue whose index in `queues` is its verdict, or drops it for `DROP`,
 * and says how many were sent. Each queue blocks for up to `timeout` milliseconds for room. Wrong
 * verdicts leave the batch as it was; otherwise it ends up empty.
 */
export function sendByVerdict(
  batch: Batch,
  verdicts: ArrayLike<number>,
  queues: readonly Queue[],
  timeout = 0,
): number {
  const mirror = mirrorOf(batch);
  if (!(verdicts?.length >= mirror.length)) {
    throw invalid("verdicts", verdicts, `an array with one for each of ${mirror.length} packets`);
  }
  for (let index = 0; index < mirror.length; index++) {
    mirror.arrays.verdicts[index] = checkVerdict(verdicts[index]);
  }
  mirror.setQueues(idsOf(queues));
  try {
    return fast.sendByVerdict(mirror.id, queues.length, blockingLimit(timeout));
  } finally {
    mirror.sync();
  }
}

/**
 * Resolves to true once one of `queues` has packets or all have ended, and to false if the timeout
 * passes or the signal aborts first. Rejects as soon as one of their ports is closed.
 */
export async function wait(queues: readonly Queue[], options?: WaitOptions): Promise<boolean> {
  return await waitFor(idsOf(queues), options);
}
