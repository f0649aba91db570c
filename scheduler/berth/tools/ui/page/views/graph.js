// `berth hint graph`, from left to right: workloads, their hints, the rules, and what those name.

import { href } from "../address.js";
import { byId, field, fill, form, h, section, svg } from "../dom.js";
import { count, counted, sentence } from "../format.js";
import { answering } from "./forms.js";
import { hintTabs } from "./hints.js";

const HEADINGS = ["Workloads", "Hints and policies", "Rules", "What they name"];
const WIDTH = 195;
const HEIGHT = 56;
const ACROSS = 230;
const DOWN = 64;
const TOP = 26;
const MOST_WORKLOADS = 60;

export function graphView(panel, signal) {
  const setShown = (isShown) => {
    [byId("drawing").hidden, byId("stage").hidden] = [!isShown, isShown];
  };
  setShown(true);
  signal.addEventListener("abort", () => setShown(false));
  return ({ namespace }, own) => {
    fill(byId("drawing"));
    const { outcome, submit } = answering({ ask: "hint-graph", namespace }, own, render);
    fill(
      panel,
      hintTabs(),
      form(
        "Draw",
        (values) => submit(href("hints/graph", values)),
        field("Namespace", { name: "namespace", value: namespace, placeholder: "all" }),
      ),
      outcome,
    );
  };
}

function render(graph) {
  const ofKind = (kind) => graph.vertices.filter((vertex) => vertex.kind === kind);
  const { boxes, lines, leftOut } = arranged(graph);
  const detail = h(
    "p.quiet",
    { "aria-live": "polite" },
    "Point at a box, or tab to it, to read all of it.",
  );
  const empty = () => h("p.empty", "No workload here has a hint or a policy.");
  fill(byId("drawing"), boxes.length ? drawn(boxes, lines, detail) : empty());
  if (!boxes.length) return empty();
  const refused = [...ofKind("hint"), ...ofKind("policy")].filter((each) => each.reason);
  return [
    h(
      "p",
      `Hints: ${count(ofKind("hint").length)}. Policies: ${count(ofKind("policy").length)}. Rules: ${count(ofKind("rule").length)}.`,
    ),
    leftOut || graph.vertices_total || graph.edges_total
      ? h("p.warning", "Only a part is drawn. Choose a namespace.")
      : null,
    detail,
    section(
      "Conflicts",
      ofKind("conflict").map(({ namespace, message }) =>
        h("li", h("strong", namespace), h("p", message)),
      ),
    ),
    section(
      "Refused",
      refused.map(({ text, reason }) => h("li", h("strong", text), h("p", sentence(reason)))),
    ),
  ];
}

/** Each box is drawn once in a column, as near as it can be to the first box that leads to it. */
function arranged({ vertices, edges }) {
  const known = new Map(vertices.map((vertex) => [vertex.id, vertex]));
  const usable = edges.filter((edge) => known.has(edge.source) && known.has(edge.target));
  const [outgoing, incoming] = ["source", "target"].map((end) =>
    Map.groupBy(usable, (edge) => edge[end]),
  );
  const from = (id, kind) =>
    (outgoing.get(id) ?? []).filter((edge) => edge.kind === kind).map((edge) => edge.target);
  const into = (id, kind) =>
    (incoming.get(id) ?? []).filter((edge) => edge.kind === kind).map((edge) => edge.source);
  const [placed, lines, nextRow] = [new Map(), [], [0, 0, 0, 0]];
  const place = (id, column, parent, kind = "") => {
    const key = `${column} ${id}`;
    if (!placed.has(key)) {
      const row = Math.max(nextRow[column], parent ? parent.row : Math.max(...nextRow.slice(0, 3)));
      placed.set(key, { vertex: known.get(id), column, row });
      nextRow[column] = row + 1;
    }
    if (parent) lines.push({ from: parent, to: placed.get(key), kind });
    return placed.get(key);
  };
  const sourcesOf = (id) => [...from(id, "has_hint"), ...into(id, "selects")];
  const owners = vertices.filter(({ kind, id }) => kind === "workload" && sourcesOf(id).length);
  for (const { id } of owners.slice(0, MOST_WORKLOADS)) {
    const [workload, asked] = [place(id, 0), new Set(from(id, "asks"))];
    for (const sourceId of sourcesOf(id)) {
      const source = place(sourceId, 1, workload);
      for (const ruleId of from(sourceId, "gives").filter((each) => asked.has(each))) {
        const rule = place(ruleId, 2, source);
        for (const named of from(ruleId, "names")) place(named, 3, rule);
        for (const conflict of into(ruleId, "involves")) place(conflict, 3, rule, "involves");
      }
    }
  }
  for (const { id, kind } of vertices)
    if (kind === "policy" && !from(id, "selects").length) place(id, 1);
  return { boxes: [...placed.values()], lines, leftOut: owners.length > MOST_WORKLOADS };
}

/** A box's two lines, and its colour, which the second line also says. */
function caption(vertex) {
  const { kind, namespace, name, reason } = vertex;
  if (kind === "workload")
    return [
      name,
      vertex.placed === null ? namespace : `${namespace} · ${counted(vertex.placed, "pod")}`,
    ];
  if (kind === "label") return [vertex.value, `${counted(vertex.nodes, "node")} · ${vertex.key}`];
  if (kind === "conflict") return [vertex.message, "Conflict", "bad"];
  if (kind === "rule") {
    const { description, met, judged, share, note } = vertex;
    if (share === null) return [description, note || "Not judged"];
    return [
      description,
      `Met by ${count(met)} of ${count(judged)}`,
      share === 1 ? "good" : share > 0.5 ? "warning" : "bad",
    ];
  }
  return [
    kind === "policy" ? name : vertex.text,
    `${vertex.source ?? "PlacementPolicy"}${reason && ", refused"}`,
    reason && "bad",
  ];
}

function drawn(boxes, lines, detail) {
  const corner = ({ column, row }) => [1 + column * ACROSS, TOP + row * DOWN];
  const paths = lines.map(({ from, to, kind }) => {
    const [[left, start], [end, finish]] = [corner(from), corner(to)];
    const [x, y, middle] = [left + WIDTH, start + HEIGHT / 2, (left + WIDTH + end) / 2];
    return svg(`path.${kind}`, {
      d: `M${x},${y} C${middle},${y} ${middle},${finish + HEIGHT / 2} ${end},${finish + HEIGHT / 2}`,
    });
  });
  const drawnBox = (box) => {
    const [title, subtitle, colour = ""] = caption(box.vertex);
    const whole = `${title} (${subtitle})`;
    const light = () => {
      lines.forEach(({ from, to }, at) =>
        paths[at].classList.toggle("lit", from === box || to === box),
      );
      fill(detail, whole);
    };
    const [x, y] = corner(box);
    return svg(
      "foreignObject",
      { x, y, width: WIDTH, height: HEIGHT },
      h(
        `div.box.${box.vertex.kind}.${colour}`,
        { tabindex: 0, onfocus: light, onpointerenter: light },
        h("span", title),
        h("small", subtitle),
      ),
    );
  };
  const height = TOP + DOWN * (1 + boxes.reduce((most, box) => Math.max(most, box.row), 0));
  return svg(
    "svg",
    {
      viewBox: `0 0 ${3 * ACROSS + WIDTH + 2} ${height}`,
      role: "group",
      "aria-label": "The hints' graph",
    },
    HEADINGS.map((text, at) => svg("text", { x: 1 + at * ACROSS, y: 14 }, text)),
    paths,
    boxes.map(drawnBox),
  );
}
