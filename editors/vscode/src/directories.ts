// Adding and removing directories. usher decides what may be added, and says what it did.

import * as path from "node:path";
import * as vscode from "vscode";
import { tell } from "./messages";
import { type Sandboxes, pickFolder } from "./sandboxes";
import type { Server } from "./server";

const ways = [
  { label: "Read and write", description: "saved for this workspace", readOnly: false, noSave: false },
  { label: "Read only", description: "saved for this workspace", readOnly: true, noSave: false },
  { label: "Read and write, for now", description: "until the running sandboxes end", readOnly: false, noSave: true },
];

export async function addDirectory(sandboxes: Sandboxes, chosen?: vscode.Uri): Promise<void> {
  const all = vscode.workspace.workspaceFolders ?? [];
  // A folder can write in itself already, so one from the explorer is meant for another.
  const others = all.filter((folder) => !chosen || folder.index !== vscode.workspace.getWorkspaceFolder(chosen)?.index);
  const folder = await pickFolder(others.length > 0 ? others : all);
  if (!folder) return;
  const defaultUri = folder.uri.with({ path: path.posix.dirname(folder.uri.path) });
  chosen ??= (await vscode.window.showOpenDialog({ title: "usher: add a directory", openLabel: "Add", canSelectFiles: false, canSelectFolders: true, defaultUri }))?.[0];
  const offered = ways.filter(({ noSave }) => !noSave || sandboxes.running(folder).length > 0);
  const way = chosen && (await vscode.window.showQuickPick(offered, { title: `usher: add ${chosen.fsPath} to ${folder.name}` }));
  if (!chosen || !way) return;
  const { server } = await sandboxes.any(folder);
  tell((await server.call("dirs/add", { path: chosen.fsPath, readOnly: way.readOnly, noSave: way.noSave })).message);
}

export interface Directory {
  folder: vscode.WorkspaceFolder;
  path: string;
}

export async function removeDirectory(sandboxes: Sandboxes, directory?: Directory): Promise<void> {
  const folder = directory?.folder ?? (await pickFolder());
  if (!folder) return;
  const { server } = await sandboxes.any(folder);
  const target = directory?.path ?? (await pickDirectory(server));
  if (target) tell((await server.call("dirs/remove", { path: target })).message);
}

async function pickDirectory(server: Server): Promise<string | undefined> {
  const { rules, workspace } = await server.call("policy/explain", {});
  const choices = rules
    .filter(({ kind, target }) => (kind === "write" || kind === "read") && target !== workspace)
    .sort((a, b) => b.kind.localeCompare(a.kind))
    .map(({ kind, target, source }) => ({ label: target, description: `${kind}, from ${source}` }));
  return (await vscode.window.showQuickPick(choices, { title: "usher: remove which directory?" }))?.label;
}
