// Lays a control-flow graph out in rows. An edge that skips rows has a slot in each, so it crosses no block.

import { pacer } from "../../lib/lazy.js";

const GAP = 28;
const SLOT_GAP = 10;
const LANE = 7;
const MARGIN = 24;
const SWEEPS = 8;

/**
 * A block, or an edge's slot. `x` is its middle.
 * @typedef {{width: number, height: number, row: number, x: number, y: number, up: Box[], down: Box[]}} Box
 * @typedef {{from: number, to: number}} Arc
 */

/**
 * Finds the edges that close a loop, and gives each block the row after all that lead to it.
 * @param {Box[]} boxes @param {Arc[]} arcs
 */
function rank(boxes, arcs) {
  const leaving = Map.groupBy(arcs, (it) => it.from);
  const [state, backward, finished] = [new Uint8Array(boxes.length), new Set(), /** @type {number[]} */ ([])];
  for (const root of boxes.keys()) {
    const stack = state[root] ? [] : [{ node: root, next: 0 }];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      state[top.node] = 1;
      const arc = leaving.get(top.node)?.[top.next++];
      if (!arc) {
        state[top.node] = 2;
        finished.push(top.node);
        stack.pop();
      } else if (state[arc.to] === 1) backward.add(arc);
      else if (state[arc.to] === 0) stack.push({ node: arc.to, next: 0 });
    }
  }
  for (const node of finished.reverse()) {
    for (const arc of leaving.get(node)?.filter((it) => !backward.has(it)) ?? []) {
      boxes[arc.to].row = Math.max(boxes[arc.to].row, boxes[node].row + 1);
    }
  }
  return backward;
}

/**
 * Puts each box as near to where it is wanted as its row's order allows: boxes that would overlap move as one.
 * @param {Box[]} row @param {Map<Box, number>} wanted
 */
function pack(row, wanted) {
  /** @type {{sum: number, count: number}[]} */
  const groups = [];
  let offset = 0;
  const offsets = row.map((box, index) => {
    const before = row[index - 1];
    if (before)
      offset +=
        (before.width + box.width) / 2 +
        (before.width && box.width ? GAP : SLOT_GAP * (before.width || box.width ? 1.6 : 1));
    const group = { sum: (wanted.get(box) ?? 0) - offset, count: 1 };
    for (
      let last = groups.at(-1);
      last && last.sum / last.count > group.sum / group.count;
      last = groups.at(-1)
    ) {
      [group.sum, group.count] = [group.sum + last.sum, group.count + last.count];
      groups.pop();
    }
    groups.push(group);
    return offset;
  });
  const starts = groups.flatMap((it) => Array(it.count).fill(it.sum / it.count));
  for (const [index, box] of row.entries()) box.x = starts[index] + offsets[index];
}

/** @param {Box[][]} rows @param {() => Promise<void>} pause */
async function arrange(rows, pause) {
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const isDown = sweep % 2 === 0;
    for (const row of isDown ? rows : rows.toReversed()) {
      const middle = (/** @type {Box} */ box) => {
        const near =
          sweep === 0 ? box.up : sweep > SWEEPS - 3 ? [...box.up, ...box.down] : isDown ? box.up : box.down;
        return near.length > 0 ? near.reduce((sum, it) => sum + it.x, 0) / near.length : box.x;
      };
      const wanted = new Map(row.map((box) => [box, middle(box)]));
      row.sort((a, b) => (wanted.get(a) ?? 0) - (wanted.get(b) ?? 0));
      pack(row, wanted);
      await pause();
    }
  }
}

/**
 * Spreads the ends of a block's edges along its side, in the order of where they lead.
 * @param {{box: Box, toward: number}[]} ends
 */
function ports(ends) {
  const places = new Map();
  for (const [box, own] of Map.groupBy(ends, (it) => it.box)) {
    const step = Math.min(16, box.width / (own.length + 1));
    for (const [index, end] of own.toSorted((a, b) => a.toward - b.toward).entries())
      places.set(end, box.x + (index - (own.length - 1) / 2) * step);
  }
  return ends.map((it) => /** @type {number} */ (places.get(it)));
}

/**
 * The first block is the entry. Returns each block's corner, and the corners of each edge.
 * @param {{width: number, height: number}[]} sizes @param {Arc[]} arcs
 */
export async function layOut(sizes, arcs) {
  /** @type {Box[]} */
  const boxes = sizes.map(({ width, height }) => ({ width, height, row: 0, x: 0, y: 0, up: [], down: [] }));
  const backward = rank(boxes, arcs);
  /** @type {Box[][]} */
  const rows = Array.from({ length: Math.max(...boxes.map((it) => it.row)) + 1 }, () => []);
  for (const box of boxes) rows[box.row].push(box);
  const chains = arcs.map((arc) => {
    // A loop's edge also passes the rows of its two ends, since it leaves below and arrives above.
    const [from, to, isBack] = [boxes[arc.from], boxes[arc.to], backward.has(arc)];
    const [first, last] = isBack ? [to.row, from.row] : [from.row + 1, to.row - 1];
    /** @type {Box[]} */
    const slots = Array.from({ length: last - first + 1 }, (_, index) => ({
      width: 0,
      height: 0,
      row: first + index,
      x: 0,
      y: 0,
      up: [],
      down: [],
    }));
    for (const slot of slots) rows[slot.row].push(slot);
    const chain = isBack ? slots : [from, ...slots, to];
    for (const [index, box] of chain.slice(1).entries()) {
      box.up.push(chain[index]);
      chain[index].down.push(box);
    }
    if (isBack) {
      slots[0].up.push(to);
      slots.at(-1)?.down.push(from);
    }
    return { from, to, isBack, slots: isBack ? slots.toReversed() : slots };
  });
  await arrange(rows, pacer());
  const left = rows.reduce((least, [it]) => Math.min(least, it.x - it.width / 2), Infinity);
  for (const box of rows.flat()) box.x += MARGIN - left;

  const starts = ports(chains.map((it) => ({ box: it.from, toward: (it.slots[0] ?? it.to).x })));
  const ends = ports(chains.map((it) => ({ box: it.to, toward: (it.slots.at(-1) ?? it.from).x })));
  // Channel N lies above row N. Each sideways stretch has a lane of it.
  const stretches = chains.map(({ from, isBack, slots }, index) => {
    const xs = [starts[index], ...slots.map((it) => it.x), ends[index]];
    for (let at = 1; at < xs.length - 1; at++) if (Math.abs(xs[at] - xs[at - 1]) < 4) xs[at] = xs[at - 1];
    return xs
      .slice(1)
      .map((x, at) => ({ from: xs[at], to: x, channel: from.row + 1 + (isBack ? -at : at), lane: 0 }));
  });
  const channels = Map.groupBy(
    stretches.flat().filter((it) => it.from !== it.to),
    (it) => it.channel,
  );
  let y = 0;
  const tops = [...rows, []].map((row, number) => {
    /** @type {number[][][]} */
    const lanes = [];
    const order = (/** @type {{from: number, to: number}} */ it) => (it.to > it.from ? -it.from : it.from);
    for (const it of (channels.get(number) ?? []).sort((a, b) => order(a) - order(b))) {
      const span = [Math.min(it.from, it.to) - 4, Math.max(it.from, it.to) + 4];
      it.lane =
        lanes.findLastIndex((lane) => lane.some((other) => other[0] < span[1] && span[0] < other[1])) + 1;
      lanes[it.lane] = [...(lanes[it.lane] ?? []), span];
    }
    const top = y + 14;
    y = top + lanes.length * LANE + 12;
    for (const box of row) box.y = y;
    y += Math.max(0, ...row.map((it) => it.height));
    return top;
  });
  const paths = chains.map(({ from, to }, index) => [
    [starts[index], from.y + from.height],
    ...stretches[index].flatMap((it) =>
      it.from === it.to ? [] : [it.from, it.to].map((x) => [x, tops[it.channel] + it.lane * LANE]),
    ),
    [ends[index], to.y],
  ]);
  const width = rows.flat().reduce((most, it) => Math.max(most, it.x + it.width / 2), 0) + MARGIN;
  return { corners: boxes.map((it) => [it.x - it.width / 2, it.y]), paths, width, height: y };
}
