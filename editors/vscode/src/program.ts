// Finds the usher program. Nothing in a workspace has a say in that.

import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

/** A failure that the user mends by installing usher, or by setting its path. */
export class ProgramError extends Error {}

export function findProgram(): string {
  const setting = vscode.workspace.getConfiguration("usher").inspect("path")?.globalValue;
  const name = typeof setting === "string" && setting !== "" ? setting.replace(/^~(?=\/)/, homedir) : "usher";
  if (path.isAbsolute(name)) {
    if (!isProgram(name)) throw new ProgramError(`There is no usher at ${name}. Install it, or correct usher.path in your user settings.`);
    return realpathSync(name);
  }
  if (name.includes("/")) throw new ProgramError(`usher.path is ${name}, which depends on the workspace. Make it an absolute path.`);
  // A sandbox can write in the workspace, so a program there would be its way out.
  const found = (process.env.PATH ?? "")
    .split(path.delimiter)
    .map((dir) => path.join(dir, name))
    .find((file) => path.isAbsolute(file) && isProgram(file) && ![file, realpathSync(file)].some(inWorkspace));
  if (!found) throw new ProgramError(`${name} is not on PATH outside this workspace. Install it, or set usher.path in your user settings.`);
  return realpathSync(found);
}

function inWorkspace(file: string): boolean {
  return (vscode.workspace.workspaceFolders ?? []).some(({ uri }) => [uri.fsPath, realpathSync(uri.fsPath)].some((dir) => file.startsWith(dir + path.sep)));
}

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
