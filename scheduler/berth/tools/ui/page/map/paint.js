// Draws the part of the map that is in view. A figure is a level and a mark is a letter, so
// colour only repeats what the shapes say.

import { counted } from "../format.js";

const COLOURS = [
  "card",
  "line",
  "text",
  "quiet",
  "accent",
  "empty",
  "low",
  "middle",
  "high",
  "good",
  "bad",
  "mark-0",
  "mark-1",
  "mark-2",
  "mark-3",
  "mark-4",
];
const FONT = "system-ui, sans-serif";
const LEAST_WIDTH_FOR_NAMES = 80;
const NAME_HEIGHT = 21;
const DIMMED = 0.4;

/** A canvas cannot resolve `light-dark()`, so an element does. */
export function palette(element) {
  const resolved = COLOURS.map((name) => {
    element.style.color = `var(--${name})`;
    return [name, getComputedStyle(element).color];
  });
  return Object.fromEntries(resolved);
}

export function paint(canvas, scene) {
  const { room, top, plan, colours } = scene;
  const pen = canvas.getContext("2d");
  // Setting the size also clears it.
  Object.assign(canvas, {
    width: room.width * devicePixelRatio,
    height: room.height * devicePixelRatio,
  });
  Object.assign(canvas.style, { width: `${room.width}px`, height: `${room.height}px` });
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, -top * devicePixelRatio);
  pen.textBaseline = "middle";
  const isSeen = (y, height) => y + height >= top && y <= top + room.height;
  for (const box of plan.boxes) if (isSeen(box.y, box.height)) paintBox(pen, box, scene);
  const cells = plan.cells.filter((cell) => isSeen(cell.y, plan.height));
  const hasNames = plan.width >= LEAST_WIDTH_FOR_NAMES;
  pen.font = hasNames ? `12px ${FONT}` : `bold ${Math.min(plan.height - 1, 13)}px ${FONT}`;
  for (const cell of cells) {
    const node = scene.nodes.get(cell.name);
    const [figure, marks] = [scene.shade.of(node), scene.marksOf(cell.name)];
    pen.globalAlpha = scene.isDimmed(cell.name) ? DIMMED : 1;
    (hasNames ? paintNamed : paintLevel)(pen, cell, figure, scene);
    paintMarks(pen, cell, hasNames ? marks.slice(0, 3) : marks.slice(0, 1), scene);
  }
  pen.globalAlpha = 1;
  Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2 });
  const opened = cells.find((cell) => cell.name === scene.opened);
  if (opened) pen.strokeRect(opened.x - 1, opened.y - 1, plan.width + 2, plan.height + 2);
}

function paintBox(pen, { name, nodes, x, y, width, height }, { colours, unlabelled }) {
  Object.assign(pen, { fillStyle: colours.card, strokeStyle: colours.line, lineWidth: 1 });
  pen.beginPath();
  pen.roundRect(x + 0.5, y + 0.5, width, height, 6);
  pen.fill();
  pen.stroke();
  const size = counted(nodes.length, "node");
  Object.assign(pen, { font: `12px ${FONT}`, fillStyle: colours.quiet, textAlign: "right" });
  pen.fillText(size, x + width - 8, y + 14);
  const room = width - 24 - pen.measureText(size).width;
  Object.assign(pen, { font: `600 13px ${FONT}`, fillStyle: colours.text, textAlign: "left" });
  pen.fillText(shortened(pen, name === "" ? '""' : (name ?? unlabelled), room), x + 8, y + 14);
}

/** Returns whether there is a figure to draw on it. */
function paintGround(pen, { x, y }, figure, { plan: { width, height }, colours }) {
  Object.assign(pen, { fillStyle: colours.empty, strokeStyle: colours.quiet, lineWidth: 1 });
  pen.setLineDash([2, 2]);
  if (figure) pen.fillRect(x, y, width, height);
  else pen.strokeRect(x + 0.5, y + 0.5, width - 1, height - 1);
  pen.setLineDash([]);
  return Boolean(figure);
}

const part = (length, { share }) => Math.ceil(length * Math.min(Math.max(share, 0), 1));
const tone = ({ share }, { colours, shade }) =>
  share < 0.5 ? colours.low : share < 0.9 || shade.isMerit ? colours.middle : colours.high;

/** A small node fills from the bottom. */
function paintLevel(pen, cell, figure, scene) {
  if (!paintGround(pen, cell, figure, scene)) return;
  const { width, height } = scene.plan;
  pen.fillStyle = tone(figure, scene);
  pen.fillRect(cell.x, cell.y + height, width, -part(height, figure));
}

/** A large one has its name above a bar. */
function paintNamed(pen, cell, figure, scene) {
  const [{ name, x, y }, { width, height }] = [cell, scene.plan];
  if (paintGround(pen, cell, figure, scene)) {
    pen.fillStyle = tone(figure, scene);
    pen.fillRect(x, y + NAME_HEIGHT, part(width, figure), height - NAME_HEIGHT);
  }
  Object.assign(pen, { fillStyle: scene.colours.text, textAlign: "left" });
  pen.fillText(shortened(pen, name, width - 10), x + 5, y + 12);
  pen.fillText(figure?.text ?? "", x + 5, y + (NAME_HEIGHT + height) / 2);
}

function paintMarks(pen, { x, y }, marks, { plan: { width, height }, colours }) {
  const side = width > 20 ? 16 : width;
  if (marks.length && side < width) {
    Object.assign(pen, { strokeStyle: colours[marks[0].colour], lineWidth: 2 });
    pen.strokeRect(x + 1, y + 1, width - 2, height - 2);
  }
  for (const [at, { glyph, colour }] of marks.toReversed().entries()) {
    const [left, upper] = [x + width - side - at * (side + 1), y + height - side];
    pen.fillStyle = colours[colour];
    pen.fillRect(left, upper, side, side);
    Object.assign(pen, { fillStyle: colours.card, textAlign: "center" });
    pen.fillText(glyph, left + side / 2, upper + side / 2 + 1, side - 1);
  }
}

/** Nodes' names differ at either end, so the middle goes. */
function shortened(pen, text, room) {
  const { width } = pen.measureText(text);
  if (width <= room) return text;
  const kept = Math.max(Math.floor((text.length * room) / width) - 2, 2);
  return `${text.slice(0, Math.floor(kept / 2))}…${text.slice(-Math.ceil(kept / 2))}`;
}
