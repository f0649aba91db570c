// `berth hint parse --scores`: how a hint is read, and which nodes it favours.

import { current, href, nodeLink, tabs } from "../address.js";
import { field, fill, form, h, joined, section, table } from "../dom.js";
import { count, sentence } from "../format.js";
import { map } from "../map/map.js";
import { byValues } from "../map/shades.js";
import { answering } from "./forms.js";

const EXAMPLE = "Prefer spot, fall back to on-demand, at most 2 per node";
const MOST_SCORES = 8;
const MOST_NAMED = 4;

export const hintTabs = () =>
  h(
    "nav",
    { "aria-label": "Hints" },
    tabs(
      [
        ["Try a hint", "hints"],
        ["Graph", "hints/graph"],
      ],
      (view) => view === current().view,
    ),
  );

export const hintsView =
  (panel) =>
  ({ text, namespace, workload }, signal) => {
    const { outcome, submit } = answering(
      text && { ask: "hint", text, namespace, workload },
      signal,
      render,
      "A hint may name the namespace's workloads, and the values of nodes' labels.",
    );
    fill(
      panel,
      hintTabs(),
      form(
        "Read",
        (values) => submit(href("hints", values)),
        field("A hint, in English or Chinese", {
          name: "text",
          value: text,
          placeholder: EXAMPLE,
          required: true,
        }),
        h(
          "div.row",
          field("Namespace", { name: "namespace", value: namespace, placeholder: "the context's" }),
          field("Its workload's app label", {
            name: "workload",
            value: workload,
            placeholder: "a new one",
          }),
        ),
      ),
      outcome,
    );
  };

function render({ descriptions, reason, scores }, signal) {
  if (!descriptions.length) return [h("p.verdict.bad", "Refused"), h("p", sentence(reason))];
  const values = new Map(Object.entries(scores));
  const ranks = [...Map.groupBy(values.keys(), (name) => values.get(name))].sort(
    ([a], [b]) => b - a,
  );
  const best = {
    label: "Favoured most",
    glyph: "+",
    colour: "good",
    nodes: new Set(ranks.length > 1 ? ranks[0][1] : []),
  };
  map.show(
    { marks: [best], shade: byValues("The hint's score", values, { most: 100, isMerit: true }) },
    signal,
  );
  const row = ([score, names]) => [
    score,
    [
      joined(names.slice(0, MOST_NAMED).map(nodeLink)),
      names.length > MOST_NAMED && ` and ${count(names.length - MOST_NAMED)} more`,
    ],
  ];
  return [
    h("p.verdict.good", "Understood"),
    section(
      "Its rules",
      descriptions.map((each) => h("li", sentence(each))),
    ),
    h("h2", "The nodes that it favours"),
    h(
      "p.quiet",
      "By this hint alone, for the next pod. Under most rules a fuller node scores less. Filters and other plugins also count when a pod is placed.",
    ),
    ranks.length > 1
      ? table([">Score", "Nodes"], ranks.slice(0, MOST_SCORES).map(row))
      : h("p.empty", "For the next pod, it favours no node over another."),
  ];
}
