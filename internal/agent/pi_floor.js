// An extension that holds pi's reading tools to the paths in USHER_READABLE.
// Left alone, they read anything in the jail, such as other rooms' sessions.
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

/** @type {string[]} */
const roots = JSON.parse(process.env.USHER_READABLE ?? "[]");

/**
 * @param {string} path
 * @returns {string | undefined} the real path, if it exists and may be read
 */
function admit(path) {
  try {
    const real = realpathSync(resolve(path));
    return roots.some((root) => real === root || real.startsWith(root + "/")) ? real : undefined;
  } catch {
    return undefined;
  }
}

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function floor(pi) {
  pi.on("tool_call", (event) => {
    if (event.toolName.startsWith("mcp__")) return undefined;
    const input = /** @type {{path?: unknown}} */ (event.input);
    const real = admit(String(input.path || "."));
    if (real === undefined) {
      return { block: true, reason: "That path does not exist, or lies outside the workspace and the declared paths." };
    }
    // pi rewrites some characters in a plain path, but takes a URL as it is.
    input.path = pathToFileURL(real).href;
    return undefined;
  });
}
