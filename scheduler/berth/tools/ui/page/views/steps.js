// The slider that leads the map from before a change, through its waves, to after it.

import { nodeLink } from "../address.js";
import { fill, h, more, table } from "../dom.js";
import { count, counted } from "../format.js";
import { map } from "../map/map.js";

const MOST_MOVES = 100;

export const cut = (answer, field) =>
  answer[`${field}_total`] &&
  h(
    "p.warning",
    `The steps show the first ${count(answer[field].length)} of ${count(answer[`${field}_total`])} pods. The command lists all.`,
  );

export function marked(moves) {
  const [gains, losses] = ["to", "from"].map((end) =>
    Map.groupBy(
      moves.filter((m) => m[end]),
      (m) => m[end],
    ),
  );
  const said = (verb, pods) => pods && `${verb} ${counted(pods.length, "pod")}`;
  return {
    marks: [
      { label: "Gains pods", glyph: "+", colour: "good", nodes: new Set(gains.keys()) },
      { label: "Loses pods", glyph: "−", colour: "mark-1", nodes: new Set(losses.keys()) },
    ],
    detail: (name) =>
      [said("gains", gains.get(name)), said("loses", losses.get(name))].filter(Boolean).join(", "),
  };
}

/** Each step is `{label, moves, overlay}`. It starts at the last. */
export function stepper(steps, signal, between) {
  const last = steps.length - 1;
  const [label, list] = [h("strong", { "aria-live": "polite" }), h("div")];
  const slider = h("input.grows", {
    type: "range",
    min: 0,
    max: last,
    "aria-label": "Step",
    oninput: () => show(Number(slider.value)),
  });
  const ends = [
    ["Before", 0],
    ["After", last],
  ].map(([text, at]) => h("button", { onclick: () => show(at) }, text));
  const row = ({ pod, from, to }) => [
    pod,
    from ? nodeLink(from) : "",
    to ? nodeLink(to) : h("strong.bad", "No node"),
  ];

  function show(at) {
    const { label: text, moves, overlay } = steps[at];
    slider.value = at;
    slider.setAttribute("aria-valuetext", text);
    ends.forEach((button, end) => button.setAttribute("aria-pressed", at === end * last));
    fill(label, text, at > 0 && at < last && `, of ${counted(moves.length, "pod")}`);
    fill(
      list,
      moves.length > 0 && [
        h("h2", at < last ? "The pods of this wave" : "Where the pods go"),
        table(["Pod", "From", "To"], moves.slice(0, MOST_MOVES).map(row)),
        more({ moves }, "moves", MOST_MOVES),
      ],
    );
    map.show(overlay(), signal);
  }

  show(last);
  return [h("div.row", ends[0], slider, ends[1]), h("p", "The map shows ", label), between, list];
}
