// The forms that ask what a change would do.

import { href, tabs } from "../address.js";
import { get } from "../api.js";
import { field, fill, form, h } from "../dom.js";
import { ZONE } from "../map/map.js";
import { answering } from "./forms.js";
import { plan } from "./plan.js";
import { simulation } from "./simulation.js";

const GOALS = [
  ["pack", "Pack: empty as many nodes as possible"],
  ["spread", "Spread: restore spread, affinity and hints"],
  ["defragment", "Defragment: make room for pending pods"],
  ["load", "Load: cool the hot nodes"],
  ["drain", "Drain: empty the chosen or cordoned nodes"],
];
const MOST_STORED = 10;
const MOST_STORED_CHARACTERS = 200_000;
const NODES = "A node's name, or a label selector such as pool=batch";

/** A manifest is too long for an address, which has only its number. The tab keeps the texts. */
const manifests = new Map(JSON.parse(sessionStorage.getItem("manifests")) ?? []);

function keep(text) {
  const [earlier] = [...manifests].find(([, each]) => each === text) ?? [];
  const id = earlier ?? String(Date.now());
  manifests.set(id, text);
  const small = [...manifests].filter(([, each]) => each.length < MOST_STORED_CHARACTERS);
  sessionStorage.setItem("manifests", JSON.stringify(small.slice(-MOST_STORED)));
  return id;
}

/** `question` is falsy until the form has been filled in. */
const KINDS = new Map(
  Object.entries({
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
        suggesting(
          "Workload, as NAMESPACE/KIND/NAME",
          { name: "workload", value: workload },
          found("workloads"),
        ),
        field("Replicas", {
          name: "replicas",
          value: replicas,
          type: "number",
          min: 0,
          required: true,
        }),
      ],
      question: ({ workload, replicas }) =>
        workload && replicas && { ask: "what-if", scale: `${workload}=${replicas}` },
    },
    manifest: {
      tab: "Manifest",
      fields: ({ namespace, pasted }) => [
        h(
          "label",
          "YAML or JSON, which the command reads as change.yaml",
          h(
            "textarea",
            { name: "manifest", rows: 9, required: true, spellcheck: "false" },
            manifests.get(pasted),
          ),
        ),
        field("Namespace, for objects that have none", {
          name: "namespace",
          value: namespace,
          placeholder: "default",
        }),
      ],
      question: ({ namespace, pasted }) =>
        manifests.has(pasted) && { ask: "what-if", manifest: manifests.get(pasted), namespace },
    },
    rebalance: {
      tab: "Rebalance",
      fields: ({ goal, nodes }) => [
        h(
          "label",
          "Goal",
          h(
            "select",
            { name: "goal" },
            GOALS.map(([value, text]) => h("option", { value, selected: value === goal }, text)),
          ),
        ),
        field(NODES, { name: "nodes", value: nodes, placeholder: "all" }),
      ],
      question: ({ goal, nodes }) => goal && { ask: "rebalance", goal, nodes },
    },
  }),
);

export const whatIfView = (panel) => (params, signal) => {
  const kind = KINDS.has(params.kind) ? params.kind : "zone";
  const { fields, question } = KINDS.get(kind);
  const isPlan = kind === "rebalance";
  const asked = question(params);
  const { outcome, submit } = answering(
    asked && (isPlan ? asked : { ...asked, lets_pods_end: Boolean(params.ending) }),
    signal,
    isPlan ? plan : simulation,
    "This is played on a copy. Nothing in the cluster changes.",
  );
  const onSubmit = ({ manifest, ...values }) =>
    submit(href("what-if", { kind, ...values, pasted: manifest && keep(manifest) }));
  const ending = h(
    "label.check",
    h("input", { type: "checkbox", name: "ending", checked: Boolean(params.ending) }),
    " Let time pass, so that pods with a known end make room",
  );
  const choices = [...KINDS].map(([each, { tab }]) => [tab, "what-if", { kind: each }]);
  fill(
    panel,
    h(
      "nav",
      { "aria-label": "Changes" },
      tabs(choices, (view, to) => to.kind === kind),
    ),
    form("Play", onSubmit, fields(params), !isPlan && ending),
    outcome,
  );
};

const found = (kind) => async (text) => (await get("search", { text }))[kind];

async function zones() {
  const {
    map: { tiles },
  } = await get("map", { label: ZONE });
  return [...new Set(tiles.map(([, zone]) => zone))].filter(Boolean).sort();
}

function suggesting(label, attributes, suggest) {
  const list = h("datalist", { id: "suggestions" });
  const offer = async ({ target }) => {
    // The header tells of a lost connection.
    const names = await suggest(target.value).catch(() => []);
    fill(
      list,
      names.map((value) => h("option", { value })),
    );
  };
  const events = { onfocus: offer, oninput: suggest === zones ? null : offer };
  return [field(label, { ...attributes, ...events, list: list.id, required: true }), list];
}
