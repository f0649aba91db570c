// The page's copy of the map. The server watches the cluster, and is asked for what has changed.

import { get } from "./api.js";
import { pointerAtRest } from "./dom.js";

const POLL_MS = 1000;
const POLL_WHILE_LOADING_MS = 300;

class Cluster extends EventTarget {
  /** By name: `{name, group, state, allocatable, requested}`, the last two by resource. */
  nodes = new Map();
  resources = [];
  labels = [];
  /** The label that `group` is of. */
  label = "";
  version = 0;
  pods = 0;
  pending = 0;
  health = { state: "loading", message: "" };
  site = { origin: "", is_live: true, gauges: [], jaeger: "", notes: [] };
  #wanted = "";
  #wake = () => {};

  groupBy(label) {
    if (label !== this.#wanted) this.#wake();
    this.#wanted = label;
  }

  /** Calls the listener now, and after each change. */
  follow(listener, signal) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  async run() {
    for (;;) {
      const before = JSON.stringify([this.version, this.label, this.health]);
      await this.#refresh().catch(({ message }) => (this.health = { state: "stopped", message }));
      if (JSON.stringify([this.version, this.label, this.health]) !== before) {
        this.dispatchEvent(new Event("change"));
      }
      if (this.label === this.#wanted || this.health.state === "stopped") await this.#pause();
    }
  }

  async #refresh() {
    const label = this.#wanted;
    const since = label === this.label ? this.version : 0;
    const { map, health, ...site } = await get("map", { label, since });
    await pointerAtRest();
    const byResource = (amounts) =>
      Object.fromEntries(map.resources.map((r, at) => [r, amounts[at]]));
    if (map.is_whole) this.nodes = new Map();
    for (const [name, group, state, allocatable, requested] of map.tiles) {
      const amounts = { allocatable: byResource(allocatable), requested: byResource(requested) };
      this.nodes.set(name, { name, group, state, ...amounts });
    }
    const { version, resources, pods, pending } = map;
    Object.assign(this, { label, health, site, version, resources, pods, pending });
    this.labels = map.labels ?? this.labels;
  }

  #pause() {
    return new Promise((resolve) => {
      this.#wake = resolve;
      setTimeout(resolve, this.health.state === "loading" ? POLL_WHILE_LOADING_MS : POLL_MS);
    });
  }
}

export const cluster = new Cluster();

/** Calls `show` with a route's reply, and again whenever the cluster changes it. */
export function watch(route, query, signal, show, fail) {
  let shown, latest;
  cluster.follow(async () => {
    const request = (latest = get(route, query, signal));
    try {
      const reply = await request;
      await pointerAtRest();
      const text = JSON.stringify([reply, cluster.health.state]);
      if (request === latest && text !== shown && !signal.aborted) {
        shown = text;
        show(reply);
      }
    } catch (error) {
      if (!signal.aborted && shown === undefined) fail(error.message);
    }
  }, signal);
}
