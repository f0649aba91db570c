// One question on the page: its progress, then its error or its answer, and the command behind it.

import { ask } from "./api.js";
import { cluster } from "./cluster.js";
import { failure, fill, h, more } from "./dom.js";
import { counted, duration, sentence } from "./format.js";

const MOST_KEPT = 12;
const RETRY_MS = 500;
/** A live cluster changes in ways that the map does not show, so an answer is soon asked anew. */
const TIMES_ITS_COST = 5;
/** By question. */
const kept = new Map();

/**
 * `render(answer, signal)` gives what to show. Its signal ends when the question is asked again.
 * With `isFresh`, no earlier answer will do.
 */
export function asking(question, signal, render, { isFresh = false } = {}) {
  const element = h("div");
  const key = JSON.stringify(question);
  let attempt;

  async function start(earlier) {
    attempt?.abort();
    attempt = new AbortController();
    const own = AbortSignal.any([signal, attempt.signal]);
    const again = () => start();
    const cancel = () => {
      attempt.abort();
      fill(element, h("div.empty.row", h("span.grows", "Cancelled."), askAgain(again)));
    };
    try {
      const result = earlier ?? (await fetched(question, own, element, cancel));
      if (own.aborted) return;
      if (result.answer) keep(key, result);
      const body = result.answer
        ? render(result.answer, own)
        : failure(sentence(result.error), again);
      fill(element, result.answer && age(result, again, own), body, source(result));
    } catch (error) {
      if (!own.aborted) fill(element, failure(error.message, again));
    }
  }

  const earlier = kept.get(key);
  const holds =
    earlier?.version === cluster.version && (!cluster.site.is_live || Date.now() < earlier.until);
  start(holds && !isFresh ? earlier : undefined);
  return element;
}

async function fetched(question, signal, element, cancel) {
  const began = Date.now();
  const result = { version: cluster.version };
  const [activity, elapsed] = [h("span", { role: "status" }, "Working"), h("span.quiet")];
  fill(
    element,
    h(
      "div.working",
      h("progress", { "aria-label": "Working" }),
      h("div.row", h("span.grows", activity, elapsed), h("button", { onclick: cancel }, "Cancel")),
    ),
  );
  const clock = setInterval(
    () => fill(elapsed, ` · ${duration((Date.now() - began) / 1000)}`),
    1000,
  );
  try {
    for (;;) {
      for await (const message of ask(question, signal)) {
        if (message.is_busy) break;
        Object.assign(result, message);
        if (message.progress) fill(activity, message.progress);
        if ("answer" in message || "error" in message) {
          return {
            ...result,
            time: new Date(began),
            until: Date.now() + TIMES_ITS_COST * (Date.now() - began),
          };
        }
      }
      fill(activity, "Waiting for other questions to be answered");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  } finally {
    clearInterval(clock);
  }
}

function keep(key, result) {
  kept.delete(key);
  kept.set(key, result);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
}

const askAgain = (onclick) => h("button", { onclick }, "Ask again");

function age({ time, version }, again, signal) {
  const text = h("span.grows.quiet");
  cluster.follow(
    () =>
      fill(
        text,
        `As of ${time.toLocaleTimeString()}.`,
        version !== cluster.version && h("strong.warning", " The cluster has changed since."),
      ),
    signal,
  );
  return h("div.row.age", text, askAgain(again));
}

function source({ answer, command }) {
  const notes = answer?.notes ?? [];
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(command);
    fill(target, "Copied");
  };
  return h(
    "div.source",
    notes.length > 0 &&
      h(
        "details",
        { open: notes.length < 3 },
        h("summary", counted(notes.length, "note")),
        h(
          "ul.quiet",
          notes.map((note) => h("li", note)),
        ),
        more(answer, "notes"),
      ),
    h("div.row", h("code.grows", command), h("button", { onclick: copy }, "Copy")),
  );
}
