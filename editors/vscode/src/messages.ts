// What the user is told. Much of it holds text that a sandbox chose.

import * as vscode from "vscode";
import { ProgramError } from "./program";

/** A notification turns [text](command:...) into a link that runs the command, outside any sandbox. */
export function inert(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

export function tell(text: string): void {
  void vscode.window.showInformationMessage(inert(text.trim().replace(/\s*\n\s*/g, " · ")));
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Runs an action, and shows its failure with the next step. */
export async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    const [button, ...command] = error instanceof ProgramError ? ["Open Settings", "workbench.action.openSettings", "usher.path"] as const : ["Show Log", "usher.showLog"] as const;
    void vscode.window.showErrorMessage(inert(describe(error)), button).then((chosen) => chosen && vscode.commands.executeCommand(command[0], ...command.slice(1)));
  }
}
