// Terminals whose process is usher exec, so that none can start outside a sandbox.

import * as vscode from "vscode";
import { type Sandbox, type Sandboxes, pickFolder } from "./sandboxes";

const agents = ["claude", "codex", "pi", "gemini", "opencode", "deepcode"];

export class Terminals {
  constructor(private readonly sandboxes: Sandboxes) {}

  async open(): Promise<void> {
    const folder = await pickFolder();
    if (folder) vscode.window.createTerminal(options(await this.sandboxes.forTerminals(folder), "usher", [process.env.SHELL ?? "sh"])).show();
  }

  async startAgent(): Promise<void> {
    const folder = await pickFolder();
    const other = "Another command…";
    let agent = folder && (await vscode.window.showQuickPick([...agents, other], { title: "usher: start which agent?" }));
    if (agent === other) agent = await vscode.window.showInputBox({ title: "usher: the agent's program" });
    if (!folder || !agent) return;
    const sandbox = await this.sandboxes.forAgent(folder, agent);
    // The editor closes a terminal whose process ends, and would take the reason with it.
    const stay = '"$@" || { printf "\\nIt ended with status %d. Press Enter to close." $?; read -r _; }';
    const command = ["sh", "-c", `trap : INT; ${stay}`, "sh", ...(sandbox.about.command ?? [agent])];
    vscode.window.createTerminal(options(sandbox, `${agent} (usher)`, command)).show();
  }

  /** Ends a sandbox with its last terminal. */
  async closed(terminal: vscode.Terminal): Promise<void> {
    const name = sandboxName(terminal);
    const sandbox = this.sandboxes.named(name);
    if (sandbox && !vscode.window.terminals.some((other) => other !== terminal && sandboxName(other) === name)) await this.sandboxes.close(sandbox);
  }
}

function options({ server, about }: Sandbox, name: string, command: string[]): vscode.TerminalOptions {
  return {
    name,
    iconPath: new vscode.ThemeIcon("shield"),
    shellPath: server.program,
    shellArgs: ["exec", "--", about.sandbox, "--", ...command],
    cwd: about.workspace,
    strictEnv: true,
    env: ownVariables(),
    isTransient: true,
  };
}

/**
 * A workspace's terminal.integrated.env must not reach usher itself, which runs
 * outside the sandbox. A remote window ignores strictEnv, so each name is unset too.
 */
function ownVariables(): Record<string, string | null | undefined> {
  const settings = [undefined, ...(vscode.workspace.workspaceFolders ?? [])].map((folder) => vscode.workspace.getConfiguration("terminal.integrated.env", folder));
  const names = settings.flatMap((env) => ["linux", "osx"].flatMap((system) => Object.keys(env.get<object | null>(system) ?? {})));
  return { ...Object.fromEntries(names.map((name) => [name, null])), ...process.env };
}

function sandboxName({ creationOptions }: vscode.Terminal): string | undefined {
  return "shellArgs" in creationOptions && creationOptions.shellArgs?.[0] === "exec" ? creationOptions.shellArgs[2] : undefined;
}
