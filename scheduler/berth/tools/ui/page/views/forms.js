// A view whose form puts a question into the address.

import { go } from "../address.js";
import { asking } from "../answer.js";
import { fill, h } from "../dom.js";

let isSubmitted = false;

/**
 * Returns `{outcome, submit}`: the element for the answer to `question`, if there is one, and
 * what the form calls with the next address. Submitting always asks anew.
 */
export function answering(question, signal, render, otherwise) {
  const outcome = h("div");
  let attempt;
  const ask = () => {
    attempt?.abort();
    attempt = new AbortController();
    const own = AbortSignal.any([signal, attempt.signal]);
    fill(
      outcome,
      question ? asking(question, own, render, { isFresh: isSubmitted }) : h("p.empty", otherwise),
    );
    isSubmitted = false;
  };
  const submit = (address) => {
    isSubmitted = true;
    if (address === location.hash) ask();
    else go(address);
  };
  ask();
  return { outcome, submit };
}
