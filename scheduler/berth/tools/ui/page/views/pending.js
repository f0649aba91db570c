// `berth explain -A`: the pending pods by cause.

import { current, hrefWith, link, podLink } from "../address.js";
import { asking } from "../answer.js";
import { fill, h, more } from "../dom.js";
import { count, counted, sentence } from "../format.js";
import { changes, refusals, start } from "./pod.js";

const KINDS = {
  unschedulable: "No node fits",
  gang: "Gang",
  held: "Held back",
  preempting: "Preempting",
  "other-scheduler": "Another scheduler",
  quota: "Quota",
  "not-admitted": "Not created",
  error: "A plugin failed",
  fits: "Fits now",
};
const TITLES = {
  preempting: () => "waiting for evicted pods to leave",
  "other-scheduler": ({ reasons }) => `for the scheduler ${reasons[0]}`,
  fits: () => "there is room now",
};
/** The pods of these do not exist, so nothing more can be asked about them. */
const UNCREATED = ["quota", "not-admitted"];
const MOST_WORKLOADS = 3;

/** Causes come and go, so the address names one by what it is and not by its place. */
const keyOf = ({ kind, reasons }) => [kind, ...reasons].join(":").slice(0, 300);

export function pendingView(panel, signal) {
  let choose = () => {};
  let chosenSignal;
  const render = (answer, own) => {
    if (!answer.causes.length) return h("p.empty", "No pod is pending.");
    const list = h("ul.cards");
    choose = () => {
      const lasting = AbortSignal.any([own, chosenSignal]);
      if (!own.aborted)
        fill(
          list,
          answer.causes.map((cause) => card(cause, lasting)),
        );
    };
    // The answer may be at hand before the address's parameters are.
    if (chosenSignal) choose();
    const causes = counted(answer.causes_total ?? answer.causes.length, "cause");
    return [
      h("p", `${counted(answer.count, "pod")}, for ${causes}. Choose one to see it on the map.`),
      list,
      more(answer, "causes"),
    ];
  };
  fill(panel, h("h1", "Pending"), asking({ ask: "pending" }, signal, render));
  return (params, paramsSignal) => {
    chosenSignal = paramsSignal;
    choose();
  };
}

function card(cause, signal) {
  const isChosen = current().params.cause === keyOf(cause);
  const address = () => hrefWith({ cause: isChosen ? "" : keyOf(cause), node: "" });
  const names = Object.entries(cause.workloads).map(([name, pods]) => `${name} (${count(pods)})`);
  const others = (cause.workloads_total ?? names.length) - MOST_WORKLOADS;
  return h(
    "li",
    link(
      address,
      { "aria-current": isChosen && "true", "aria-expanded": String(isChosen) },
      h(
        "strong",
        `${counted(cause.count, "pod")}: ${TITLES[cause.kind]?.(cause) ?? (cause.reasons.join(", ") || cause.message)}`,
      ),
      h("span.tag", KINDS[cause.kind]),
      h(
        "p.quiet",
        names.slice(0, MOST_WORKLOADS).join(", "),
        others > 0 && ` and ${count(others)} more`,
      ),
    ),
    isChosen && details(cause, signal),
  );
}

function details(cause, signal) {
  const [pod] = UNCREATED.includes(cause.kind) ? [] : cause.pods;
  const { preemption } = cause;
  const render = (answer, own) => [
    refusals(answer, own),
    h("p.quiet", "The map is for ", podLink(pod), "."),
  ];
  return [
    h("p", sentence(cause.message)),
    start(cause.estimates[pod]),
    changes(cause.changes),
    preemption &&
      h(
        "p",
        `Preemption would place ${counted(preemption.places, "pod")}, by evicting `,
        `${count(preemption.victims_total ?? preemption.victims.length)}.`,
      ),
    pod &&
      h(
        "details",
        h("summary", "Its pods"),
        h(
          "ul",
          cause.pods.map((key) => h("li", podLink(key))),
        ),
        more(cause, "pods"),
      ),
    !pod &&
      h("p.quiet", "These pods have not been created, so the count at the top leaves them out."),
    pod && cause.kind !== "other-scheduler" && asking({ ask: "pod", pod }, signal, render),
  ];
}
