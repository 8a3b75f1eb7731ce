// @ts-check
// The box in which a message is written. What is typed stays in this browser
// until the hub has confirmed it, through reloads and a new login.

import { headers } from "./live.js";

/** @typedef {{name: string, marker: string}} Attachment */
/** @typedef {{text: string, files: Attachment[]}} Draft */

const patience = 15_000;

/** Finds an element that the page is known to have. @param {ParentNode} root @param {string} selector */
const part = (root, selector) => /** @type {HTMLElement} */ (root.querySelector(selector));

/**
 * Posts a form, and returns the reply's text or why that failed.
 * @param {string} url
 * @param {URLSearchParams | FormData} body
 * @param {number} ms
 * @returns {Promise<{text: string, failure: string}>}
 */
export async function post(url, body, ms = patience) {
  try {
    const reply = await fetch(url, { method: "POST", headers, body, signal: AbortSignal.timeout(ms) });
    const text = await reply.text();
    if (reply.ok && !reply.redirected) return { text, failure: "" };
    const ours = reply.headers.get("Content-Type")?.startsWith("text/plain") && text.trim();
    return { text: "", failure: ours || `Something between you and the hub answered with status ${reply.status}.` };
  } catch {
    return { text: "", failure: "The hub did not answer." };
  }
}

/** Shows a failure above the box, or none. @param {string} text */
export function complain(text) {
  const error = /** @type {HTMLElement | null} */ (document.querySelector("[data-error]"));
  if (error) Object.assign(error, { textContent: text, hidden: !text });
  else if (text) alert(text);
}

/** Keeps a draft, or forgets it. @param {string} key @param {Draft} [draft] */
function store(key, draft) {
  try {
    if (draft && (draft.text || draft.files.length)) localStorage.setItem(key, JSON.stringify(draft));
    else localStorage.removeItem(key);
  } catch {
    complain("This browser keeps no drafts, so send your message before you leave the page.");
  }
}

/** Returns the drafts whose keys start so. @param {string} prefix @returns {[string, Draft][]} */
function stored(prefix) {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(prefix)).sort().map((key) => [key, JSON.parse(localStorage[key])]);
  } catch {
    return [];
  }
}

/** Forgets all drafts, as the next person at this browser must not read them. */
export function forgetDrafts() {
  for (const [key] of stored("draft ")) store(key);
}

/** @param {HTMLFormElement} form */
export function compose(form) {
  const text = /** @type {HTMLTextAreaElement} */ (part(form, "textarea"));
  const picker = /** @type {HTMLInputElement} */ (part(document, "#file"));
  const csrf = /** @type {HTMLInputElement} */ (part(form, "[name=csrf]")).value;
  const [boxKey, unsentKey] = ["box", "unsent"].map((kind) => `draft ${form.dataset.drafts} ${kind} `);
  /** @type {Attachment[]} */
  let files = [];
  let uploading = 0;
  let sending = Promise.resolve(); // keeps messages in order
  const save = () => store(boxKey, { text: text.value, files });

  /** @param {string} name */
  const chip = (name) => part(form, ".attached").appendChild(Object.assign(document.createElement("button"), { type: "button", textContent: name }));
  /** @param {Attachment} file */
  function attach(file) {
    files.push(file);
    const button = Object.assign(chip(file.name), { title: "Take it off" });
    button.addEventListener("click", () => {
      files = files.filter((other) => other !== file);
      button.remove();
      save();
    });
    save();
  }
  /** @param {Draft} draft */
  function restore(draft) {
    text.value = [draft.text, text.value].filter(Boolean).join("\n");
    draft.files.forEach(attach);
    save();
  }

  /** @param {File} file */
  async function upload(file) {
    const limit = Number(picker.dataset.limit);
    if (file.size > limit) return complain(`${file.name} is larger than the limit of ${limit >> 20} MiB; share a smaller file.`);
    const body = new FormData();
    body.set("csrf", csrf);
    body.set("file", file);
    const waiting = Object.assign(chip(`Uploading ${file.name}`), { disabled: true });
    uploading++;
    const { text: marker, failure } = await post(picker.form?.action ?? "", body, 40 * patience);
    uploading--;
    waiting.remove();
    complain(failure && `${file.name} was not uploaded. ${failure}`);
    if (!failure) attach({ name: file.name, marker });
  }

  /**
   * Shows a message until the hub has it. Its key makes a second try harmless.
   * @param {string} key
   * @param {Draft} draft
   * @param {boolean} now
   */
  function enqueue(key, draft, now) {
    const template = /** @type {HTMLTemplateElement} */ (part(document, "#unsent"));
    const entry = part(document, ".outbox").appendChild(part(document.importNode(template.content, true), "li"));
    part(entry, ".draft").textContent = [draft.text, ...draft.files.map((file) => file.name)].join("\n").trim();
    /** @param {string} failure */
    const mark = (failure) => {
      entry.className = failure && "bad";
      part(entry, "footer span").textContent = failure ? `Not confirmed. ${failure} Trying again never posts it twice.` : "Sending…";
    };
    const forget = () => {
      store(key);
      entry.remove();
    };
    const send = () => {
      mark("");
      sending = sending.then(async () => {
        const content = [draft.text, ...draft.files.map((file) => file.marker)].filter(Boolean).join("\n\n");
        const { failure } = await post(form.action, new URLSearchParams({ csrf, once: key, content }));
        if (failure) return mark(failure);
        forget();
        if (!document.querySelector(".messages[data-live]")) location.assign(form.action.replace(/\/messages$/, ""));
      });
    };
    part(entry, "[data-retry]").addEventListener("click", send);
    part(entry, "[data-edit]").addEventListener("click", () => {
      restore(draft);
      forget();
      text.focus();
    });
    if (now) send();
    else mark("The page was left before the hub answered.");
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (uploading) return complain("Wait until the file has arrived.");
    if (!text.value.trim() && !files.length) return;
    const [key, draft] = [`${unsentKey}${Date.now()} ${crypto.getRandomValues(new Uint32Array(4)).join("")}`, { text: text.value, files }];
    complain("");
    store(key, draft);
    [text.value, files] = ["", []];
    part(form, ".attached").replaceChildren();
    save();
    enqueue(key, draft, true);
    part(document, ".chat").scrollTo(0, 0);
  });
  text.addEventListener("input", save);
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    form.requestSubmit();
  });
  for (const mention of form.querySelectorAll("[data-mention]")) {
    mention.addEventListener("click", () => {
      text.setRangeText(`${mention.getAttribute("data-mention")} `, text.selectionStart, text.selectionEnd, "end");
      text.focus();
      save();
    });
  }
  /** @param {Event} event @param {FileList | null | undefined} list */
  const take = (event, list) => {
    if (list?.length) event.preventDefault();
    for (const file of list ?? []) upload(file);
  };
  picker.multiple = true;
  picker.addEventListener("change", (event) => {
    take(event, picker.files);
    picker.value = "";
  });
  text.addEventListener("paste", (event) => event.clipboardData?.getData("text/plain") || take(event, event.clipboardData?.files));
  document.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => take(event, event.dataTransfer?.files));

  for (const [, draft] of stored(boxKey)) restore(draft.text === text.value ? { ...draft, text: "" } : draft);
  for (const [key, draft] of stored(unsentKey)) enqueue(key, draft, false);
}
