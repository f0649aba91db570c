// Places nodes in a grid for each group, as large as lets all of them be seen at once.

import { naturally } from "../format.js";

/** Width, height and gap. The last is the least that can hold a letter. */
const SIZES = [
  [150, 92, 6],
  [120, 72, 6],
  [100, 56, 5],
  [84, 46, 4],
  [80, 38, 3],
  [40, 40, 4],
  [32, 32, 3],
  [25, 25, 3],
  [20, 20, 2],
  [16, 16, 2],
  [13, 13, 1],
  [11, 11, 1],
  [10, 10, 1],
];
const MARGIN = 12;
const PADDING = 8;
const HEADING = 26;
const LEAST_BOX = 170;

/** `[name, nodes]` in order. The nodes that lack the label come last, under null. */
export function grouped(nodes) {
  const groups = [...Map.groupBy(nodes, (node) => node.group)];
  for (const [, members] of groups) members.sort((one, other) => naturally(one.name, other.name));
  return groups.sort(
    ([one], [other]) => (one === null) - (other === null) || naturally(one, other),
  );
}

/** `{boxes, cells, width, height, extent}`, where the width and the height are a cell's. */
export function layout(groups, room) {
  const most = Math.max(Math.min(groups.length, Math.floor(room.width / LEAST_BOX)), 1);
  let best;
  for (const size of SIZES) {
    const plans = Array.from({ length: most }, (_, at) => plan(groups, room.width, size, at + 1));
    best = plans.reduce((one, other) => (other.extent <= one.extent ? other : one));
    if (best.extent <= room.height) break;
  }
  const {
    boxes,
    across,
    size: [width, height, gap],
    extent,
  } = best;
  const cells = boxes.flatMap((box) =>
    box.nodes.map(({ name }, at) => ({
      name,
      x: box.x + PADDING + (at % across) * (width + gap),
      y: box.y + HEADING + Math.floor(at / across) * (height + gap),
    })),
  );
  return { boxes, cells, width, height, extent };
}

function plan(groups, room, size, columns) {
  const [least, cellHeight, gap] = size;
  const width = Math.floor((room - MARGIN) / columns) - MARGIN;
  const inner = width - 2 * PADDING + gap;
  const across = Math.max(Math.floor(inner / (least + gap)), 1);
  // Cells that hold a name take up what width is left.
  const cellWidth = least > cellHeight ? Math.floor(inner / across) - gap : least;
  const boxes = [];
  let y = 4,
    extent = 0;
  for (const [at, [name, nodes]] of groups.entries()) {
    if (at && at % columns === 0) y = extent;
    const height = HEADING + Math.ceil(nodes.length / across) * (cellHeight + gap) - gap + PADDING;
    boxes.push({ name, nodes, x: MARGIN + (at % columns) * (width + MARGIN), y, width, height });
    extent = Math.max(extent, y + height + MARGIN);
  }
  return { boxes, across, size: [cellWidth, cellHeight, gap], extent };
}

/** The cell that a key leads to, or undefined if the key is for something else. */
export function step(cells, from, key) {
  const at = cells.indexOf(from);
  const nearest = (sign) => {
    const distance = (cell) => sign * (cell.y - from.y) + 3 * Math.abs(cell.x - from.x);
    const beyond = cells.filter((cell) => sign * (cell.y - from.y) > 0);
    return beyond.reduce(
      (best, cell) => (distance(cell) < distance(best) ? cell : best),
      beyond[0] ?? from,
    );
  };
  const moves = {
    ArrowLeft: () => cells[at - 1] ?? from,
    ArrowRight: () => cells[at + 1] ?? from,
    ArrowUp: () => nearest(-1),
    ArrowDown: () => nearest(1),
    Home: () => cells[0],
    End: () => cells.at(-1),
  };
  if (!(key in moves)) return undefined;
  return from || key === "End" ? moves[key]() : cells[0];
}
