// The policy view: each sandbox's rules, by where they come from.

import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Directory } from "./directories";
import type { Rule } from "./protocol";
import type { Sandbox, Sandboxes } from "./sandboxes";
import { Collapsed, Expanded, type Node, remark } from "./tree";

export interface RuleNode extends Node {
  directory?: Directory;
}

const headings = new Map([
  ["write", "Can write"],
  ["read", "Can read"],
  ["host", "Can connect to"],
  ["protect", "Cannot change"],
  ["hide", "Cannot see"],
  ["deny-host", "Cannot connect to"],
  ["secret", "Secrets"],
  ["credential", "Model keys"],
  ["port", "Ports"],
  ["env", "Variables"],
]);

export async function policyNodes(sandboxes: Sandboxes, folder: vscode.WorkspaceFolder): Promise<Node[]> {
  const running = sandboxes.running(folder);
  return Promise.all((running.length > 0 ? running : [await sandboxes.any(folder)]).map(sandboxNode));
}

async function sandboxNode({ server, label, about, folder }: Sandbox): Promise<Node> {
  const { rules, notes, backend, workspace } = await server.call("policy/explain", {});
  const kinds = new Set([...headings.keys(), ...rules.map(({ kind }) => kind)]);
  const groups = [...kinds].flatMap((kind): Node[] => {
    const members = rules.filter((rule) => rule.kind === kind).map((rule) => ruleNode(rule, folder, workspace));
    const collapsibleState = kind === "write" || kind === "host" ? Expanded : Collapsed;
    return members.length > 0 ? [{ label: headings.get(kind) ?? kind, description: String(members.length), collapsibleState, children: () => members }] : [];
  });
  return {
    label,
    description: `${about.sandbox}, ${backend}`,
    iconPath: new vscode.ThemeIcon("shield"),
    collapsibleState: Expanded,
    children: () => [...(notes ?? []).map(({ source, message }) => remark(`${message} (${shorten(source, workspace)})`, "warning")), ...groups],
  };
}

function ruleNode({ kind, target, source, status, reason, detail }: Rule, folder: vscode.WorkspaceFolder, workspace: string): RuleNode {
  const node: RuleNode = {
    label: target === workspace ? folder.name : shorten(target, workspace),
    description: (status === "enforced" ? "" : `${status}, `) + shorten(source, workspace),
    tooltip: [target, `${status}, from ${source}`, reason, detail].filter(Boolean).join("\n"),
    iconPath: new vscode.ThemeIcon({ enforced: "check", watched: "eye", ignored: "circle-slash" }[status]),
  };
  const [, file, line = "1"] = /^(\/.+?)(?::(\d+):\d+)?$/.exec(source) ?? [];
  if (file) {
    const selection = new vscode.Range(Number(line) - 1, 0, Number(line) - 1, 0);
    node.command = { title: "Open Source", command: "vscode.open", arguments: [vscode.Uri.file(file), { selection }] };
  }
  if ((kind === "write" || kind === "read") && target !== workspace) {
    node.contextValue = "directory";
    node.directory = { folder, path: target };
  }
  return node;
}

/** The view is narrow, so a path near the workspace or in the home is written from there. */
function shorten(text: string, workspace: string): string {
  const parent = path.dirname(workspace);
  if (text.startsWith(workspace + "/")) return path.relative(workspace, text);
  if (text.startsWith(homedir() + "/")) return "~" + text.slice(homedir().length);
  return text.startsWith(parent + "/") ? path.relative(workspace, text) : text;
}
