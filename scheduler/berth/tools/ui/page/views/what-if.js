// The forms that ask what a change would do.

import { go, href, tabs } from "../address.js";
import { asking } from "../answer.js";
import { get } from "../api.js";
import { field, fill, form, h } from "../dom.js";
import { ZONE } from "../map/map.js";
import { plan, simulation } from "./outcomes.js";

const GOALS = [
  ["pack", "Pack: empty as many nodes as possible"],
  ["spread", "Spread: restore spread, affinity and hints"],
  ["defragment", "Defragment: make room for pending pods"],
  ["load", "Load: cool the hot nodes"],
  ["drain", "Drain: empty the chosen or cordoned nodes"],
];
const NODES = "A node's name, or a label selector such as pool=batch";

/** A manifest is too long for an address, so the tab keeps it. */
const pasted = {
  text: "",
  read: () => pasted.text || (sessionStorage.getItem("manifest") ?? ""),
  write(text) {
    pasted.text = text;
    sessionStorage.setItem("manifest", text.length < 1_000_000 ? text : "");
  },
};

/** `question` is falsy until the form has been filled in. */
const KINDS = new Map(Object.entries({
  zone: {
    tab: "Lose a zone",
    fields: ({ zone }) => suggesting("Zone", { name: "zone", value: zone }, zones),
    question: ({ zone }) => zone && { ask: "what-if", zone },
  },
  drain: {
    tab: "Drain",
    fields: ({ drain }) => suggesting(NODES, { name: "drain", value: drain }, found("nodes")),
    question: ({ drain }) => drain && { ask: "what-if", drain },
  },
  scale: {
    tab: "Scale",
    fields: ({ workload, replicas }) => [
      suggesting("Workload, as NAMESPACE/KIND/NAME", { name: "workload", value: workload }, found("workloads")),
      field("Replicas", { name: "replicas", value: replicas, type: "number", min: 0, required: true }),
    ],
    question: ({ workload, replicas }) => workload && replicas && { ask: "what-if", scale: `${workload}=${replicas}` },
  },
  manifest: {
    tab: "Manifest",
    fields: ({ namespace }) => [
      h("label", "YAML or JSON, which the command reads as change.yaml",
        h("textarea", { name: "manifest", rows: 9, required: true, spellcheck: "false" }, pasted.read())),
      field("Namespace, for objects that have none", { name: "namespace", value: namespace, placeholder: "default" }),
    ],
    question: ({ namespace, pasted: isPasted }) =>
      isPasted && pasted.read() && { ask: "what-if", manifest: pasted.read(), namespace },
  },
  rebalance: {
    tab: "Rebalance",
    fields: ({ goal, nodes }) => [
      h("label", "Goal", h("select", { name: "goal" },
        GOALS.map(([value, text]) => h("option", { value, selected: value === goal }, text)))),
      field(NODES, { name: "nodes", value: nodes, placeholder: "all" }),
    ],
    question: ({ goal, nodes }) => goal && { ask: "rebalance", goal, nodes },
  },
}));

export function whatIfView(panel) {
  let isSubmitted = false;
  return (params, signal) => {
    const kind = KINDS.has(params.kind) ? params.kind : "zone";
    const { fields, question } = KINDS.get(kind);
    const outcome = h("div");
    let attempt;
    const ask = () => {
      attempt?.abort();
      attempt = new AbortController();
      const asked = question(params);
      const own = AbortSignal.any([signal, attempt.signal]);
      fill(outcome, asked ? asking(asked, own, asked.goal ? plan : simulation, { isFresh: isSubmitted })
        : h("p.empty", "This is played on a copy. Nothing in the cluster changes."));
      isSubmitted = false;
    };
    const submit = ({ manifest, ...values }) => {
      if (manifest) pasted.write(manifest);
      const address = href("what-if", { kind, ...values, pasted: manifest && "1" });
      isSubmitted = true;
      if (address === location.hash) ask();
      else go(address);
    };
    const choices = [...KINDS].map(([each, { tab }]) => [tab, "what-if", { kind: each }]);
    fill(panel,
      h("nav", { "aria-label": "Changes" }, tabs(choices, (view, to) => to.kind === kind)),
      form("Play", submit, fields(params)), outcome);
    ask();
  };
}

const found = (kind) => async (text) => (await get("search", { text }))[kind];

async function zones() {
  const { map: { tiles } } = await get("map", { label: ZONE });
  return [...new Set(tiles.map(([, zone]) => zone))].filter(Boolean).sort();
}

function suggesting(label, attributes, suggest) {
  const list = h("datalist", { id: "suggestions" });
  const offer = async ({ target }) => {
    // The header tells of a lost connection.
    const names = await suggest(target.value).catch(() => []);
    fill(list, names.map((value) => h("option", { value })));
  };
  const events = { onfocus: offer, oninput: suggest === zones ? null : offer };
  return [field(label, { ...attributes, ...events, list: list.id, required: true }), list];
}
