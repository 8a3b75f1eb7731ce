// The sandboxes that this window runs.

import * as vscode from "vscode";
import { inert } from "./messages";
import { findProgram } from "./program";
import type { Description, Notification } from "./protocol";
import { Server } from "./server";

/**
 * A folder's terminals share one sandbox, and each agent has its own. A viewer
 * runs nothing: it answers for the folder while no other is there.
 */
export type Role = "terminal" | "agent" | "viewer";

export interface Sandbox {
  readonly folder: vscode.WorkspaceFolder;
  readonly role: Role;
  readonly label: string;
  readonly server: Server;
  readonly about: Description;
}

export class Sandboxes {
  private readonly live = new Set<Sandbox>();
  private readonly shared = new Map<string, Promise<Sandbox>>();
  private readonly changes = new vscode.EventEmitter<void>();
  private readonly notifications = new vscode.EventEmitter<[Sandbox, Notification]>();

  /** A sandbox came or went, or its policy changed. */
  readonly onChange = this.changes.event;
  readonly onNotification = this.notifications.event;

  constructor(private readonly log: vscode.OutputChannel) {}

  has(sandbox: Sandbox): boolean {
    return this.live.has(sandbox);
  }

  named(name: string | undefined): Sandbox | undefined {
    return [...this.live].find(({ about }) => about.sandbox === name);
  }

  /** Returns those in which something runs. */
  running(folder: vscode.WorkspaceFolder): Sandbox[] {
    return [...this.live].filter((sandbox) => sandbox.folder.uri.fsPath === folder.uri.fsPath && sandbox.role !== "viewer");
  }

  /** Returns one that can answer for the folder. */
  async any(folder: vscode.WorkspaceFolder): Promise<Sandbox> {
    return this.running(folder)[0] ?? this.share(folder, "viewer", []);
  }

  forTerminals(folder: vscode.WorkspaceFolder): Promise<Sandbox> {
    return this.share(folder, "terminal", ["--checkpoint"]);
  }

  forAgent(folder: vscode.WorkspaceFolder, agent: string): Promise<Sandbox> {
    return this.open(folder, "agent", agent, ["--checkpoint", "--", agent]);
  }

  async close(sandbox: Sandbox): Promise<void> {
    this.forget(sandbox);
    await sandbox.server.close();
    this.changes.fire(); // its last checkpoint is there now
  }

  /** Has the views ask anew, since a viewer shows the settings as they were when it started. */
  async closeViewers(): Promise<void> {
    await Promise.all([...this.live].filter(({ role }) => role === "viewer").map((sandbox) => this.close(sandbox)));
    this.changes.fire();
  }

  async closeAll(): Promise<void> {
    const all = [...this.live];
    this.live.clear();
    await Promise.all(all.map(({ server }) => server.close()));
  }

  private share(folder: vscode.WorkspaceFolder, role: Role, flags: string[]): Promise<Sandbox> {
    const key = keyOf(folder, role);
    let sandbox = this.shared.get(key);
    if (!sandbox) {
      sandbox = this.open(folder, role, role === "viewer" ? "next terminal" : "terminal", flags);
      this.shared.set(key, sandbox);
      sandbox.catch(() => this.shared.delete(key));
    }
    return sandbox;
  }

  private async open(folder: vscode.WorkspaceFolder, role: Role, label: string, flags: string[]): Promise<Sandbox> {
    const server = new Server(findProgram(), [`--workspace=${folder.uri.fsPath}`, ...flags], this.log);
    const about = await vscode.window
      .withProgress({ location: vscode.ProgressLocation.Window, title: "usher: starting" }, () => server.greet())
      .then(undefined, (error: unknown) => {
        void server.close();
        throw error;
      });
    const sandbox = { folder, role, label, server, about };
    this.live.add(sandbox);
    server.onNotification((notification) => this.notified(sandbox, notification));
    void server.ended.then((why) => this.stopped(sandbox, why));
    if (role !== "viewer") {
      await server.call("requests/subscribe", {});
      await this.closeViewers();
    }
    return sandbox;
  }

  private notified(sandbox: Sandbox, notification: Notification): void {
    this.notifications.fire([sandbox, notification]);
    if (notification.method === "requests/new" || notification.method === "requests/closed") return;
    const text = [notification.params.message, notification.params.hint].filter(Boolean).join("; ");
    this.log.appendLine(`${sandbox.about.sandbox}: ${text}`);
    if (notification.method === "policy/changed") this.changes.fire();
    if (notification.method === "policy/alert") void vscode.window.showWarningMessage(inert(`usher: ${text}`));
  }

  private stopped(sandbox: Sandbox, why: string): void {
    if (!this.forget(sandbox) || sandbox.role === "viewer") return;
    this.changes.fire();
    const [button, command] = sandbox.role === "agent" ? ["Start Agent", "usher.startAgent"] : ["Open Confined Terminal", "usher.openTerminal"];
    void vscode.window
      .showErrorMessage(inert(`usher has stopped, and ${sandbox.label} (${sandbox.folder.name}) with it: ${why}`), button)
      .then((chosen) => chosen && vscode.commands.executeCommand(command));
  }

  private forget(sandbox: Sandbox): boolean {
    const known = this.live.delete(sandbox);
    if (known) this.shared.delete(keyOf(sandbox.folder, sandbox.role));
    return known;
  }
}

function keyOf(folder: vscode.WorkspaceFolder, role: Role): string {
  return `${role} ${folder.uri.fsPath}`;
}

/** Returns the window's only folder, or the one that the user picks. */
export async function pickFolder(among = vscode.workspace.workspaceFolders ?? []): Promise<vscode.WorkspaceFolder | undefined> {
  if (among.length === 0) throw new Error("Open a folder first. usher confines commands to one.");
  if (among.length === 1) return among[0];
  const choices = among.map((folder) => ({ label: folder.name, description: folder.uri.fsPath, folder }));
  return (await vscode.window.showQuickPick(choices, { title: "usher: for which folder's sandbox?" }))?.folder;
}
