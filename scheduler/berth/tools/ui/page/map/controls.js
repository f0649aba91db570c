// What stands above and below the map: its two menus, and its legend.

import { go, hrefWith } from "../address.js";
import { byId, fill, h } from "../dom.js";
import { counted } from "../format.js";

const menus = { group: menu("group"), shade: menu("shade") };
const problem = h("span.warning", { role: "status" });

fill(
  byId("controls"),
  h("label", "Group by", menus.group),
  h("label", "Shade by", menus.shade),
  problem,
);

function menu(name) {
  return h("select", { onchange: ({ target }) => go(hrefWith({ [name]: target.value })) });
}

/** `choices` are `[value, label]`. An open menu would close if it were rebuilt for nothing. */
export function offer(name, choices, chosen) {
  const all = choices.some(([value]) => value === chosen)
    ? choices
    : [...choices, [chosen, chosen]];
  const select = menus[name];
  if (select.dataset.choices !== JSON.stringify(all)) {
    select.dataset.choices = JSON.stringify(all);
    fill(
      select,
      all.map(([value, label]) => h("option", { value }, label)),
    );
  }
  select.value = chosen;
}

export function warn(text, hasOwnShade) {
  menus.shade.disabled = hasOwnShade;
  if (problem.textContent !== text) fill(problem, text);
}

const glyph = (mark) =>
  h("span.glyph", { style: { background: `var(--${mark.colour})` } }, mark.glyph);

/** A mark as the panel lists it, with a line for each of `details`. */
export const markCard = (mark, details) =>
  h(
    "li",
    glyph(mark),
    " ",
    h("strong", mark.label),
    h("span.tag", counted(mark.nodes.size, "node")),
    details.map((each) => h("p.quiet", each)),
  );

/** Pressing a mark's button leaves only its nodes bright. */
export function showLegend({ shade, hasUnknown, marks, isolated, isolate }) {
  const swatches = ["low", "middle", !shade.isMerit && "high"].filter(Boolean);
  const button = (mark) =>
    h(
      "button",
      { "aria-pressed": String(mark.label === isolated), onclick: () => isolate(mark.label) },
      glyph(mark),
      h("span", `${mark.label}: ${counted(mark.nodes.size, "node")}`),
    );
  fill(
    byId("legend"),
    h(
      "span",
      `${shade.label}, ${shade.least}`,
      swatches.map((each) => h(`span.swatch.${each}`)),
      shade.most,
    ),
    hasUnknown && h("span", h("span.swatch.unknown"), "None"),
    marks.map(button),
  );
}
