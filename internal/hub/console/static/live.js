// @ts-check
// Keeps parts of a page up to date. The server renders everything: no markup
// is ever built here from a user's text.

export const headers = { "X-Usher-Script": "1" };

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Shows times in the reader's zone. @param {ParentNode} root */
export function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const today = date.toDateString() === new Date().toDateString();
    time.textContent = date.toLocaleString([], today ? { timeStyle: "short" } : { dateStyle: "medium", timeStyle: "short" });
  }
}

/** Each live element's markup as the server sent it. @type {WeakMap<Element, string>} */
const sent = new WeakMap();

/** Records a region as the page came with it. @param {Element} region */
export function remember(region) {
  for (const child of region.children) sent.set(child, child.outerHTML);
}

/** Returns the message at which an entry of a chat stands, or NaN. @param {Element | undefined} entry */
const at = (entry) => Number(entry?.getAttribute("data-at") ?? NaN);

/**
 * Returns a chat's entries with a page of them put in its place. Those before
 * and after it stay, so nothing vanishes under the reader.
 * @param {Element[]} old
 * @param {Element[]} page
 * @param {boolean} latest
 */
function splice(old, page, latest) {
  const messages = page.filter((entry) => entry.matches(".message"));
  const [first, last] = [at(messages[0]), at(messages.at(-1))];
  const all = [
    ...old.filter((entry) => at(entry) < first && !entry.matches(`[data-gap][data-at="${at(page[0])}"]`)),
    ...page.filter((entry) => latest || at(entry)),
    ...(latest ? [] : old.filter((entry) => !(at(entry) <= last))),
  ];
  for (const divider of old.filter((entry) => entry.matches("[data-keep]") && !all.includes(entry))) {
    all.splice(all.findIndex((entry) => at(entry) >= at(divider)), 0, divider);
  }
  const shown = new Set(all.filter((entry) => entry.matches(".message")).map(at));
  return all.filter((entry) => !entry.matches("[data-gap]") || !shown.has(at(entry)));
}

/**
 * Replaces only the children that changed, which keeps selections and focus.
 * @param {HTMLElement} region
 * @param {string} html
 * @param {boolean} latest whether a chat's page is its newest
 */
function merge(region, html, latest = true) {
  const parsed = document.createElement("template");
  parsed.innerHTML = html;
  const old = [...region.children];
  const current = new Map(old.map((child) => [sent.get(child), child]));
  let wanted = [...parsed.content.children].map((child) => {
    const same = current.get(child.outerHTML);
    if (same) return same;
    sent.set(child, child.outerHTML);
    localise(child);
    return child;
  });
  if (region.dataset.history) wanted = splice(old, wanted, latest);

  // A reader who has scrolled up keeps the same message in the same place.
  const chat = region.closest(".chat");
  const kept = new Set(wanted);
  const anchor = chat && (chat.scrollTop < -8 || !latest)
    ? old.find((entry) => kept.has(entry) && entry.getBoundingClientRect().top > chat.getBoundingClientRect().top)
    : undefined;
  const top = anchor?.getBoundingClientRect().top ?? 0;
  for (const child of old) {
    if (!kept.has(child)) child.remove();
  }
  wanted.forEach((child, i) => {
    if (region.children[i] !== child) region.insertBefore(child, region.children[i] ?? null);
  });
  if (anchor) chat?.scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** Puts earlier messages in the place of their link. @param {HTMLElement} region @param {HTMLAnchorElement} link */
export async function loadEarlier(region, link) {
  const reply = await fetch(region.dataset.history + link.search, { headers }).catch(() => undefined);
  if (reply?.ok) merge(region, await reply.text(), false);
  else location.assign(link.href);
}

/** Settles once a page that was being left turns out to have stayed. @type {Promise<unknown> | undefined} */
let leaving;

/** Stops following while a form is sent. It may end the reader's access, and a reload would then cut it short. */
export function pause() {
  leaving = sleep(10_000);
  document.dispatchEvent(new Event("pause"));
}

/** Asks for a region over and over; the server holds each request until it changes. @param {HTMLElement} region */
export async function follow(region) {
  const url = new URL(region.dataset.live ?? "", location.href);
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  for (;;) {
    await leaving;
    // Browsers allow a site few connections, so hidden tabs give theirs up.
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    const unwanted = new AbortController();
    for (const cause of ["visibilitychange", "pause"]) document.addEventListener(cause, () => unwanted.abort(), { signal: unwanted.signal });
    try {
      const reply = await fetch(url, { headers, signal: unwanted.signal });
      if ([401, 403, 404].includes(reply.status)) return location.reload();
      if (!reply.ok) throw new Error(reply.statusText);
      if (reply.status === 200) {
        merge(region, await reply.text());
        url.searchParams.set("revision", reply.headers.get("X-Usher-Revision") ?? "");
      }
      offline.hidden = true;
      await sleep(100);
    } catch {
      if (unwanted.signal.aborted) continue;
      url.searchParams.delete("revision"); // so that the next reply comes at once
      await sleep(2000);
      offline.hidden = false;
    } finally {
      unwanted.abort();
    }
  }
}
