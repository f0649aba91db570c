// The map. A view lays an overlay on it: `{marks, shade, nodes, dims, detail}`, each optional.
//   marks: `{label, glyph, colour, nodes}`, where `nodes` is a Set of names.
//   shade: in place of the one that the user chose.
//   nodes: `(clusterNodes) => Map`, to draw a cluster other than the present one.
//   dims: whether nodes with no mark fade.
//   detail: `(name) => text`, for the readout.

import { go, hrefWith } from "../address.js";
import { get } from "../api.js";
import { cluster } from "../cluster.js";
import { byId, fill } from "../dom.js";
import { offer, showLegend, warn } from "./controls.js";
import { grouped, layout, step } from "./layout.js";
import { paint, palette } from "./paint.js";
import { REQUESTS, byGauge, byRequests, choices } from "./shades.js";

export const ZONE = "topology.kubernetes.io/zone";
/** No label can have this name. */
const NOTHING = "-";
const GAUGE_MS = 5000;
const STATES = [
  { state: "down", label: "Not ready", glyph: "×", colour: "bad" },
  { state: "cordoned", label: "Cordoned", glyph: "/", colour: "quiet" },
];
const HELP = "Point at a node, or use the arrow keys.";

const viewport = byId("viewport");
const canvas = viewport.querySelector("canvas");

class NodeMap {
  #settings = { group: ZONE, shade: REQUESTS };
  #overlay = {};
  /** The last reading of a gauge, with its name. */
  #figure = {};
  #colours = palette(canvas);
  #isolated;
  #cursor;
  #scene;
  #shape;
  #frame;

  constructor() {
    cluster.addEventListener("change", () => this.#update());
    cluster.addEventListener("change", () => this.#figure.name || this.#readGauge());
    setInterval(() => document.hidden || this.#readGauge(), GAUGE_MS);
    new ResizeObserver(() => this.#update()).observe(viewport);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.#colours = palette(canvas);
      this.#paintSoon();
    });
    viewport.addEventListener("scroll", () => this.#paintSoon());
    viewport.addEventListener("keydown", (event) => this.#onKey(event));
    canvas.addEventListener("pointermove", (event) => this.#point(this.#cellAt(event)));
    canvas.addEventListener("pointerleave", () => this.#point(undefined));
    canvas.addEventListener("click", (event) => this.#open(this.#cellAt(event)?.name));
  }

  configure({ group = ZONE, shade = REQUESTS, opened }) {
    this.#settings = { group, shade, opened };
    cluster.groupBy(group);
    if (shade !== this.#figure.name) this.#readGauge();
    this.#update();
  }

  /** It lasts until the signal ends, or another takes its place. */
  show(overlay, signal) {
    if (signal.aborted) return;
    this.#overlay = overlay;
    this.#update();
    signal.addEventListener("abort", () => {
      if (this.#overlay !== overlay) return;
      this.#overlay = {};
      this.#update();
    });
  }

  get #gauge() {
    // What nodes would use or cost after a change is not known.
    return (
      !this.#overlay.nodes && cluster.site.gauges.find((each) => each.name === this.#settings.shade)
    );
  }

  async #readGauge() {
    if (!this.#gauge) return;
    const { name } = this.#gauge;
    const figure = await get("gauge", { name }).catch(({ message }) => ({ problem: message }));
    if (name === this.#settings.shade) this.#figure = { name, ...figure };
    this.#update();
  }

  #update() {
    const { group, shade: chosen } = this.#settings;
    const nodes = this.#overlay.nodes?.(cluster.nodes) ?? cluster.nodes;
    const figure = this.#gauge && this.#figure.name === chosen ? this.#figure : undefined;
    const shade =
      this.#overlay.shade ?? (this.#gauge ? byGauge(this.#gauge, figure) : byRequests(chosen));
    const own = (this.#overlay.marks ?? []).filter((mark) => mark.nodes.size);
    const marks = [...own, ...stateMarks(nodes)];
    const isolated = marks.find((mark) => mark.label === this.#isolated);
    const bright = isolated ? [isolated] : this.#overlay.dims && own.length > 0 && own;
    const ordered = isolated ? [isolated, ...marks.filter((mark) => mark !== isolated)] : marks;
    const room = { width: viewport.clientWidth, height: viewport.clientHeight };
    this.#scene = {
      nodes,
      shade,
      room,
      plan: this.#plan(nodes, room),
      unlabelled: cluster.label === NOTHING ? "All nodes" : "No such label",
      marksOf: (name) => ordered.filter((mark) => mark.nodes.has(name)),
      isDimmed: (name) => bright && !bright.some((mark) => mark.nodes.has(name)),
    };
    const isolate = (label) => {
      this.#isolated = label === this.#isolated ? undefined : label;
      this.#update();
    };
    const hasUnknown = nodes.values().some((node) => !shade.of(node));
    showLegend({ shade, hasUnknown, marks, isolated: isolated?.label, isolate });
    offer(
      "group",
      [...cluster.labels.toSorted().map((each) => [each, each]), [NOTHING, "Nothing"]],
      group,
    );
    offer("shade", choices(cluster), chosen);
    warn(this.#overlay.shade ? "" : this.#caveat(figure), Boolean(this.#overlay.shade));
    showVacancy(nodes);
    this.#point(this.#cursorCell);
    this.#paintSoon();
  }

  #caveat(figure) {
    if (this.#gauge) return figure ? figure.problem : "Reading…";
    return this.#overlay.nodes ? "Simulated, and shaded by requests" : "";
  }

  /** Most changes are to pods, and leave every node where it is. */
  #plan(nodes, room) {
    const shape = JSON.stringify([
      room,
      [...nodes.values()].map((node) => [node.name, node.group]),
    ]);
    if (shape === this.#shape) return this.#scene.plan;
    this.#shape = shape;
    const plan = layout(grouped(nodes.values()), room);
    byId("extent").style.height = `${Math.max(plan.extent, room.height)}px`;
    return plan;
  }

  #paintSoon() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = undefined;
      const { opened } = this.#settings;
      paint(canvas, { ...this.#scene, colours: this.#colours, top: viewport.scrollTop, opened });
      canvas.dataset.nodes = this.#scene.nodes.size;
    });
  }

  get #cursorCell() {
    return this.#cursor && this.#scene.plan.cells.find((cell) => cell.name === this.#cursor);
  }

  #cellAt({ offsetX: x, offsetY }) {
    const { cells, width, height } = this.#scene.plan;
    const y = offsetY + viewport.scrollTop;
    return cells.find(
      (cell) => x >= cell.x && x <= cell.x + width && y >= cell.y && y <= cell.y + height,
    );
  }

  #point(cell) {
    this.#cursor = cell?.name;
    canvas.style.cursor = cell ? "pointer" : "";
    const text = cell ? this.#describe(this.#scene.nodes.get(cell.name)) : HELP;
    if (byId("readout").textContent !== text) fill(byId("readout"), text);
    const { width, height } = this.#scene.plan;
    byId("cursor").hidden = !cell;
    if (cell)
      byId("cursor").style.cssText =
        `left: ${cell.x}px; top: ${cell.y}px; width: ${width}px; height: ${height}px`;
  }

  #describe(node) {
    const { shade, marksOf } = this.#scene;
    const marks = marksOf(node.name).map((mark) => mark.label);
    const figure = shade.of(node)?.text ?? "none";
    const parts = [node.name, node.group, figure, this.#overlay.detail?.(node.name), ...marks];
    return parts.filter(Boolean).join(" · ");
  }

  #open(name) {
    if (name) go(hrefWith({ node: name }));
  }

  #onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") return this.#open(this.#cursor);
    const { plan, room } = this.#scene;
    const cell = step(plan.cells, this.#cursorCell, event.key);
    if (!cell) return;
    event.preventDefault();
    const lowest = cell.y + plan.height + 12 - room.height;
    viewport.scrollTop = Math.max(Math.min(viewport.scrollTop, cell.y - 32), lowest);
    this.#point(cell);
  }
}

function stateMarks(nodes) {
  const named = (state) =>
    nodes
      .values()
      .filter((node) => node.state === state)
      .map((node) => node.name);
  return STATES.map((each) => ({ ...each, nodes: new Set(named(each.state)) })).filter(
    (mark) => mark.nodes.size,
  );
}

function showVacancy(nodes) {
  const reasons = { loading: "Loading the cluster…", ready: "This cluster has no nodes." };
  byId("vacant").hidden = nodes.size > 0;
  fill(byId("vacant"), reasons[cluster.health.state] ?? "No nodes could be read.");
}

/** The mark for the one at this place in a list: A, B, C and so on. */
export const lettered = (at, label, names) => ({
  label,
  glyph: at < 26 ? String.fromCharCode(65 + at) : String(at + 1),
  colour: `mark-${at % 5}`,
  nodes: new Set(names),
});

export const map = new NodeMap();
