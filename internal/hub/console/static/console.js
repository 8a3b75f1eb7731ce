// @ts-check
// Keeps pages up to date, and smooths a few forms. The server renders
// everything: no markup is ever built here from a user's text.

const headers = { "X-Usher-Script": "1" };

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Shows times in the reader's zone. @param {ParentNode} root */
function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const today = date.toDateString() === new Date().toDateString();
    time.textContent = date.toLocaleString([], today ? { timeStyle: "short" } : { dateStyle: "medium", timeStyle: "short" });
  }
}

/** Each live element's markup as the server sent it. @type {WeakMap<Element, string>} */
const sent = new WeakMap();

/**
 * Replaces only the children that changed, which keeps selections and focus.
 * @param {HTMLElement} region
 * @param {string} html
 */
function merge(region, html) {
  const parsed = document.createElement("template");
  parsed.innerHTML = html;
  const current = new Map([...region.children].map((child) => [sent.get(child), child]));
  const wanted = [...parsed.content.children].map((child) => {
    const same = current.get(child.outerHTML);
    if (same) return same;
    sent.set(child, child.outerHTML);
    localise(child);
    return child;
  });
  for (const child of [...region.children]) {
    if (!wanted.includes(child)) child.remove();
  }
  wanted.forEach((child, i) => {
    if (region.children[i] !== child) region.insertBefore(child, region.children[i] ?? null);
  });
}

/** Asks for a region over and over; the server holds each request until it changes. @param {HTMLElement} region */
async function follow(region) {
  const url = new URL(region.dataset.live ?? "", location.href);
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  for (;;) {
    // Browsers allow a site few connections, so hidden tabs give theirs up.
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const reply = await fetch(url, { headers, signal: hidden.signal });
      if ([401, 403, 404].includes(reply.status)) return location.reload();
      if (!reply.ok) throw new Error(reply.statusText);
      if (reply.status === 200) {
        merge(region, await reply.text());
        url.searchParams.set("revision", reply.headers.get("X-Usher-Revision") ?? "");
      }
      offline.hidden = true;
      await sleep(100);
    } catch {
      if (hidden.signal.aborted) continue;
      url.searchParams.delete("revision"); // so that the next reply comes at once
      await sleep(2000);
      offline.hidden = false;
    } finally {
      hidden.abort();
    }
  }
}

/** Sends on Enter, without leaving the page. @param {HTMLTextAreaElement} text */
function compose(text) {
  const form = /** @type {HTMLFormElement} */ (text.form);
  const error = /** @type {HTMLElement} */ (form.querySelector("[data-error]"));
  for (const chip of form.querySelectorAll("[data-mention]")) {
    chip.addEventListener("click", () => {
      text.setRangeText(`${chip.getAttribute("data-mention")} `, text.selectionStart, text.selectionEnd, "end");
      text.focus();
    });
  }
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    if (text.value.trim()) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    if (!document.querySelector("[data-live]")) return; // a page of the past
    event.preventDefault();
    const content = text.value;
    const csrf = /** @type {HTMLInputElement} */ (form.elements.namedItem("csrf")).value;
    text.value = "";
    const failure = await fetch(form.action, { method: "POST", headers, body: new URLSearchParams({ csrf, content }) }).then(
      (reply) => (reply.ok ? "" : reply.text()),
      () => "The hub did not answer, so the message may not have been sent.",
    );
    error.textContent = failure;
    error.hidden = !failure;
    if (failure) text.value = content + text.value;
    document.querySelector(".chat")?.scrollTo(0, 0);
  });
}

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

document.addEventListener("submit", (event) => {
  const question = /** @type {HTMLFormElement} */ (event.target).dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async (event) => {
  const button = /** @type {Element} */ (event.target).closest("[data-copy]");
  const code = button?.previousElementSibling;
  if (!button || !code) return;
  getSelection()?.selectAllChildren(code); // all that can be done on plain HTTP
  await navigator.clipboard?.writeText(code.textContent ?? "");
  button.classList.toggle("copied", Boolean(navigator.clipboard));
});

for (const region of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-live]"))) {
  for (const child of region.children) sent.set(child, child.outerHTML);
  follow(region);
}
localise(document);
for (const text of document.querySelectorAll("textarea")) {
  if (text.closest(".composer")) compose(text);
  if (text.closest(".editor")) edit(text);
}
