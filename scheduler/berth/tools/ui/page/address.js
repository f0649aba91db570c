// All that the page shows follows from its address: `#/VIEW?NAME=VALUE&…`.

import { h } from "./dom.js";

/** These are about the map, and last from view to view. */
const LASTING = ["group", "shade"];

export function current() {
  const [, view = "", query] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { view: view || "map", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(view, params = {}) {
  const lasting = LASTING.map((name) => [name, current().params[name]]);
  const given = Object.entries({ ...Object.fromEntries(lasting), ...params });
  const query = new URLSearchParams(given.filter(([, value]) => value)).toString();
  return `#/${view}${query && "?"}${query.replaceAll("%2F", "/")}`;
}

/** The present address, with these changed. */
export const hrefWith = (changes) => href(current().view, { ...current().params, ...changes });

export function go(address) {
  location.hash = address;
}

/** The address is worked out on use, as the map's settings may have changed by then. */
export function link(address, attributes, ...children) {
  const renew = (event) => event.currentTarget.setAttribute("href", address());
  const handlers = { onclick: renew, onfocus: renew, onpointerenter: renew };
  return h("a", { href: address(), ...handlers, ...attributes }, children);
}

export const nodeLink = (name) => link(() => hrefWith({ node: name }), {}, name);
export const podLink = (key, text = key) => link(() => href("pod", { pod: key }), {}, text);
export const workloadLink = (name) => link(() => href("map", { workload: name }), {}, name);

/** `choices` are `[label, view, params]`. */
export const tabs = (choices, isCurrent) =>
  choices.map(([label, ...to]) =>
    link(() => href(...to), { "aria-current": isCurrent(...to) && "page" }, label),
  );
