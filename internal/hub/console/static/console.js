// @ts-check
// Smooths the console's forms. Every page works without this script.

import { complain, compose, forgetDrafts, post } from "./composer.js";
import { follow, loadEarlier, localise, pause, remember } from "./live.js";

/** Numbers the lines, marks those with problems, and jumps to one on a click. @param {HTMLTextAreaElement} text */
function edit(text) {
  const gutter = /** @type {HTMLElement} */ (text.previousElementSibling);
  const problems = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-line]")]);
  /** @param {number[]} marked */
  const number = (marked) => {
    const lines = text.value.split("\n");
    text.rows = Math.max(9, lines.length + 1);
    gutter.replaceChildren(...lines.map((_, i) => Object.assign(document.createElement("div"), {
      textContent: String(i + 1),
      className: marked.includes(i + 1) ? "bad" : "",
    })));
  };
  /** @param {HTMLElement} problem */
  const jump = ({ dataset }) => {
    const before = text.value.split("\n").slice(0, Math.max(Number(dataset.line) - 1, 0));
    const at = before.reduce((sum, line) => sum + line.length + 1, Math.max(Number(dataset.column) - 1, 0));
    text.focus();
    text.setSelectionRange(at, at);
  };
  number(problems.map((problem) => Number(problem.dataset.line)));
  text.addEventListener("input", () => number([]));
  for (const problem of problems) problem.addEventListener("click", () => jump(problem));
  if (problems.length) {
    jump(problems[0]);
    problems[0].scrollIntoView({ block: "center" });
  }
}

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if (form.getAttribute("action") === "/logout") forgetDrafts();
  if ("quiet" in form.dataset && form.closest("[data-live]")) { // the region will show what came of it
    event.preventDefault();
    complain((await post(form.action, new URLSearchParams({ csrf: String(new FormData(form).get("csrf")) }))).failure);
  }
  if (!event.defaultPrevented) pause();
});

/** Copies an element's text exactly. @param {Element} code */
async function copy(code) {
  const text = code.textContent ?? "";
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  // Plain HTTP has only the old way.
  getSelection()?.selectAllChildren(code);
  document.addEventListener("copy", (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  return document.execCommand("copy");
}

document.addEventListener("click", async (event) => {
  const target = /** @type {Element} */ (event.target);
  const [link, region] = [target.closest("[data-gap] a"), target.closest("[data-history]")];
  if (link instanceof HTMLAnchorElement && region instanceof HTMLElement) {
    event.preventDefault();
    return loadEarlier(region, link);
  }
  const button = target.closest("[data-copy]");
  const code = button?.closest(".code, .command")?.querySelector("code");
  if (!button || !code) return;
  button.classList.toggle("copied", await copy(code));
  setTimeout(() => button.classList.remove("copied"), 2000);
});

for (const region of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-live], [data-history]"))) {
  remember(region);
  if (region.dataset.live) follow(region);
}
localise(document);
for (const text of document.querySelectorAll("textarea")) {
  if (text.form?.dataset.drafts) compose(text.form);
  if (text.closest(".editor")) edit(text);
}
document.getElementById(location.hash.slice(1) || "new")?.scrollIntoView({ block: "center" });
