// Builds elements. A string is only ever text: the page's policy forbids parsing one as HTML.

import { count } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";
const LONGEST_PRESS_MS = 1000;

export const byId = (id) => document.getElementById(id);

/** `h("p.quiet", {title: "…"}, "text", child)`. The attributes may be left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return built(document.createElement(tag), classes, rest);
}

export function svg(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return built(document.createElementNS(SVG, tag), classes, rest);
}

function built(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

const isShown = (value) => value !== false && value !== null && value !== undefined;

/** Replaces an element's children. The keyboard stays on the same control, or else near it. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  if (focused && !focused.isConnected) {
    const alike = [...element.querySelectorAll(focused.localName)];
    const twin = alike.find((each) => each.textContent === focused.textContent);
    (twin ?? element.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}

/** Resolves once no button of the pointer is down. A control that is replaced loses its click. */
export const pointerAtRest = () => pressed;
let pressed;
addEventListener("pointerdown", () => {
  pressed = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => setTimeout(resolve), { once: true });
    // An open menu swallows the release.
    setTimeout(resolve, LONGEST_PRESS_MS);
  });
});

/** A heading that starts with `>` is over numbers. */
export function table(headings, rows) {
  const cell = (tag, at) => `${tag}.${headings[at].startsWith(">") ? "number" : ""}`;
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((text, at) => h(cell("th", at), text.replace(/^>/, ""))),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((value, at) => h(cell("td", at), value)),
        ),
      ),
    ),
  );
}

/** `ticks` are shares by name, such as `{ceiling: 0.8}`. The text beside it says the same. */
export function meter(share, ticks = {}) {
  const along = (value) => `${100 * Math.min(value, 1)}%`;
  return h(
    "div.meter",
    { "aria-hidden": "true" },
    h("span", { style: { width: along(share) } }),
    Object.entries(ticks).map(
      ([name, at]) =>
        at !== undefined && h(`i.${name}`, { title: name, style: { left: along(at) } }),
    ),
  );
}

/** Says how many entries of a field the server or the page has left out. */
export function more(owner, field, shown = Object.keys(owner[field]).length) {
  const left = (owner[`${field}_total`] ?? Object.keys(owner[field]).length) - shown;
  return left > 0 && h("p.quiet", `And ${count(left)} more.`);
}

export const joined = (items, separator = ", ") =>
  items.flatMap((each, at) => (at ? [separator, each] : [each]));

export const section = (title, items, ...after) =>
  items.length > 0 && [h("h2", title), h("ul.cards", items), after];

export const failure = (message, retry) =>
  h(
    "div.error",
    { role: "alert" },
    h("strong", "Error: "),
    message,
    retry && h("div.row", h("button", { onclick: retry }, "Try again")),
  );

/** A form whose `onSubmit` is given its fields by name. */
export function form(action, onSubmit, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries(new FormData(event.target)));
  };
  return h("form", { onsubmit }, fields, h("div.row", h("button", { type: "submit" }, action)));
}

export const field = (label, attributes) =>
  h(
    "label",
    label,
    h("input", { maxlength: 600, autocomplete: "off", spellcheck: "false", ...attributes }),
  );
