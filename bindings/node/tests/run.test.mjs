// What is Node's own about a run. tests/worker/test_worker.py has what all languages share.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Batch, Counter, DEFER, DROP, dropReason, feed, FLOOD, FlowTable } from "ixy-node";
import { outbox, Port, RouteTable, RuleList, run, sendByVerdict } from "ixy-node";
import { build, serveMetrics, summary } from "ixy-node";
import { batchOf, eventually, frame, GEN, leakless, ROOT, script } from "./rig.mjs";
import { SINK, temporary } from "./rig.mjs";

const INVALID = { code: "InvalidArgument" };
const pairs = (outputs) => outputs.map(({ to, frame }) => [to, frame[20]]);

/** The URL of a module whose default export calls `make(ixy, context)`. */
function moduleOf(t, make) {
  const [path, ixy] = [temporary(t, "worker.mjs"), join(ROOT, "bindings/node/dist/esm.mjs")];
  const source = `import * as ixy from ${JSON.stringify(ixy)};
    export default (context) => (${make})(ixy, context);`;
  writeFileSync(path, source);
  return pathToFileURL(path);
}

test("feed floods, defers, copies and sends as a run does, without a port", () => {
  const before = Port.open("pcap:");
  const handler = (packet) => {
    if (packet.getUint8(20) === 3) packet.sendCopy(0);
    return [DEFER, FLOOD, dropReason("fed"), 2][packet.getUint8(20)];
  };
  const slowPath = (packet, from) => (outbox.send(from, frame(9)), 2);
  const frames = [0, 1, 2, 3].map((fill) => frame(fill));
  const sent = pairs(feed(frames, 1, handler, { slowPath, ports: 3 }));
  assert.equal(sent.join(" "), "0,3 0,1 2,1 2,3 1,9 2,0");
  assert.throws(() => feed(frames, 1, handler, { slowPath }), /how many ports/);
  assert.throws(() => feed(frames, 1, handler, { ports: 3 }), /no slow path/);
  assert.equal(Port.open("pcap:").id, before.id + 1);
});

test("a handler may call feed, and the outbox is its own again afterwards", () => {
  const inner = () => (outbox.send(5, frame(5)), DROP);
  const outer = () => {
    assert.deepEqual(pairs(feed([frame(0)], 0, inner)), [[5, 5]]);
    outbox.send(6, frame(6));
    return DROP;
  };
  assert.deepEqual(pairs(feed([frame(0)], 0, outer)), [[6, 6]]);
});

leakless("the outbox and sendCopy are refused outside a run's calls", (open) => {
  const batch = batchOf(open(SINK), frame(1));
  assert.throws(() => outbox.send(0, frame(1)), INVALID);
  assert.throws(() => batch.packet(0).sendCopy(0), INVALID);
  batch.clear();
});

leakless("sendByVerdict floods, and counts reasons for the packets' port", (open) => {
  const ports = [open(GEN), open(SINK), open(SINK)];
  const batch = ports[0].recv(new Batch(), 3);
  assert.equal(sendByVerdict(batch, [FLOOD, dropReason("__proto__"), 1], ports), 3);
  assert.ok(Object.entries(ports[0].drops()).join(" ").includes("__proto__,1"));
  assert.equal(ports.map((port) => port.stats().txPackets).join(), "0,2,1");
});

test("a counter is exact past 32 bits, and refuses what is no whole number", () => {
  const counter = new Counter("wide");
  let expected = 0;
  for (const amount of [0, 1, 2 ** 30 - 1, 2 ** 30, 2 ** 31, 2 ** 32 - 1, 2 ** 40]) {
    for (let round = 0; round < 20; round++) {
      counter.add(amount);
      assert.equal(new Counter("wide").value, (expected += amount));
    }
  }
  for (const wrong of [-1, 0.5, NaN, "1", 1n, null, 2 ** 53]) {
    assert.throws(() => counter.add(wrong), INVALID);
  }
  assert.match(summary([]), new RegExp(`^counters: .*wide ${expected}`));
});

leakless("metrics are served for as long as the run lasts", async (open) => {
  const [port, stop] = [open("sim:cable=metrics"), new AbortController()];
  const free = serveMetrics(0, []);
  free.close();
  const running = run([port], () => 0, { signal: stop.signal, metrics: new URL(free.url).host });
  assert.match(await (await fetch(free.url)).text(), /ixy_rx_packets_total/);
  stop.abort();
  await running;
  await assert.rejects(fetch(free.url));
});

leakless(
  "workers see the changes to shared tables, and a port serves a later run",
  async (open, t) => {
    const ports = [open("sim:gen=64,flows=64,queues=2,rate=0.01"), open("sim:queues=2")];
    const [routes, rules] = [new RouteTable(), new RuleList()];
    const make = (ixy, { index, data }) => {
      const [[routes], rules] = [data.nested, data.map.get("rules")];
      return (packet) => {
        data.seen[index][routes.get(packet) ?? 0][rules.get(packet) ?? 0].add();
        return 1;
      };
    };
    const three = (name) => [0, 1, 2].map(name);
    const seen = three((a) => three((b) => three((c) => new Counter(`seen ${a} ${b} ${c}`))));
    const data = { nested: [routes], map: new Map([["rules", rules]]), seen };
    const bothSee = (route, rule) =>
      eventually(() => [0, 1].every((n) => seen[n][route][rule].value));
    for (const route of [1, 2]) {
      const stop = new AbortController();
      const running = run(ports, moduleOf(t, make), { workers: 2, data, signal: stop.signal });
      await bothSee(route - 1, route - 1);
      routes.replace([["0.0.0.0/0", route]]);
      await bothSee(route, route - 1);
      rules.load(`${route} udp`);
      await bothSee(route, route);
      stop.abort();
      await running;
    }
  },
);

for (const [how, make, expected] of [
  [
    "throws as it starts",
    (ixy, { index }) => (index ? new ixy.RuleList().load("?") : () => 0),
    { name: "IxyError", code: "InvalidArgument", message: /line 1/ },
  ],
  ["makes no handler", (ixy, { index }) => (index ? {} : () => 0), /the handler is undefined/],
  [
    "throws in a callback",
    (ixy, { index }) => (index && setTimeout(() => [].x.y, 50), () => 0),
    TypeError,
  ],
  [
    "exits",
    (ixy, { index }) => (index && setTimeout(process.exit, 50, 3), () => 0),
    /worker 1 exited in mid-run, with status 3/,
  ],
  [
    "gives up a queue",
    (ixy, { index, queues }) => (index && queues[0].split(), () => 0),
    { code: "InUse" },
  ],
]) {
  leakless(`a worker that ${how} ends the run with its error`, async (open, t) => {
    const port = open("sim:gen=64,flows=64,queues=2,rate=0.01");
    await assert.rejects(run([port], moduleOf(t, make), { workers: 2 }), expected);
  });
}

leakless("what cannot cross threads is refused, and leaves the port usable", async (open, t) => {
  const [port, url] = [open(`${GEN},count=10`), moduleOf(t, () => () => 0)];
  await assert.rejects(
    run([port], () => 0, { workers: 2 }),
    /URL of a module/,
  );
  await assert.rejects(run([port], url, { slowPath: () => 0 }), /URL of a module/);
  await assert.rejects(run([port], url, { data: [new FlowTable()] }), /belongs to one worker/);
  await assert.rejects(run([port], url, { workers: 2 }), /open it with queues=2/);
  await assert.rejects(run([port], url, { workers: 0 }), /1 to 64 workers/);
  await assert.rejects(run([port], url, { data: () => 0 }), { name: "DataCloneError" });
  await assert.rejects(run([port], new URL("gone.mjs", url)), { code: "ERR_MODULE_NOT_FOUND" });
  await run([port], url);
  assert.equal(port.stats().txPackets, 10);
});

const HANGS = (ixy) => () => {
  for (new ixy.Counter("hung").add(); ;);
};

for (const [ending, stdout] of [
  ["stop.abort()", "Timeout\n"],
  ["process.exit()", ""],
]) {
  test(`${ending} ends a worker whose handler never returns`, async (t) => {
    const done = await script(`import { Counter, Port, run } from "ixy-node";
      const [port, stop] = [Port.open("sim:gen=64,count=10"), new AbortController()];
      const poll = setInterval(() => new Counter("hung").value && (clearInterval(poll), ${ending}), 5);
      await run([port], new URL("${moduleOf(t, HANGS)}"), { signal: stop.signal })
        .catch((error) => console.log(error.code));`);
    assert.deepEqual(done, { status: 0, stdout, stderr: "" });
  });
}

test("all that workers print at their end arrives, and their timers keep nothing alive", async (t) => {
  const make = () => {
    setInterval(() => 0, 1000);
    const end = () => Array.from({ length: 2000 }, () => console.log("line"));
    return { handler: () => 0, end };
  };
  const done = await script(`import { Port, run } from "ixy-node";
    await run([Port.open("sim:queues=2")], new URL("${moduleOf(t, make)}"), { workers: 2 });
    console.log("over");`);
  assert.deepEqual(done, { status: 0, stdout: `${"line\n".repeat(4000)}over\n`, stderr: "" });
});

leakless("prefetched routes give way to a change within their batch", async (open) => {
  const routes = new RouteTable();
  routes.replace(Array.from({ length: 3000 }, (_, n) => [`${11 + (n >> 8)}.${n & 255}.1.0/24`, n]));
  let [packets, expected, wrong] = [0, undefined, 0];
  const handler = (packet) => {
    if (++packets % 700 === 0) routes.insert("10.0.0.0/8", (expected = packets));
    wrong += Number(routes.get(packet) !== expected);
    return DROP;
  };
  await run([open(`${GEN},count=5000`)], handler, { data: routes });
  assert.deepEqual([packets, wrong], [5000, 0]);
});

test("prefetched IPv6 routes are those of the trie, whichever packets ask", async (t) => {
  const routes = new RouteTable();
  const first = (n) => (0x2000 + n).toString(16);
  const rests = [":/16", "8::/29", "8:6::/48", "8:6:7::/64", "8:6:7::/65", "8:6:7::/128"];
  routes.replace(Array.from({ length: 3000 }, (_, n) => [`${first(n)}:${rests[n % 6]}`, n]));
  const path = temporary(t, "in.pcap");
  const file = Port.open(`pcap:tx=${path}`);
  for (let n = 0; n < 900; n++) {
    file.sendFrame(build({ ipv6: { dst: `${first(n)}:8:6:7::${(n >> 3) & 1}` }, udp: {} }));
  }
  file.close();

  let [packets, wrong] = [0, 0];
  const handler = (packet) => {
    const { dst } = packet.ipv6;
    if (++packets % 400 === 0) routes.insert(`${first(packets - 1)}:8:6:7::/64`, 9000);
    // An address is looked up in the trie itself. The changed ones must not get the packet's answer.
    for (const flipped of [1n << 96n, 1n << 95n, 0n]) {
      packet.ipv6.dst = dst ^ flipped;
      wrong += Number(routes.get(packet) !== routes.get(dst ^ flipped));
    }
    return DROP;
  };
  const port = Port.open(`pcap:rx=${path}`);
  await run([port], handler, { data: routes });
  port.close();
  assert.deepEqual([packets, wrong], [900, 0]);
});
