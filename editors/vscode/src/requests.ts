// Requests as notifications. The status bar keeps those that were dismissed.

import * as path from "node:path";
import * as vscode from "vscode";
import type { Documents } from "./documents";
import { attempt, inert, tell } from "./messages";
import type { Request } from "./protocol";
import type { Sandbox, Sandboxes } from "./sandboxes";

interface Waiting {
  sandbox: Sandbox;
  request: Request;
}

export class Requests implements vscode.Disposable {
  private waiting: Waiting[] = [];
  private readonly status = vscode.window.createStatusBarItem("usher.requests", vscode.StatusBarAlignment.Left);

  constructor(
    private readonly sandboxes: Sandboxes,
    private readonly documents: Documents,
  ) {
    this.status.name = "usher requests";
    this.status.command = "usher.answerRequest";
    this.status.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
    sandboxes.onChange(() => this.keep(() => true));
    sandboxes.onNotification(([sandbox, { method, params }]) => {
      if (method === "requests/closed") this.keep(({ request }) => request.id !== params.id);
      if (method !== "requests/new") return;
      // Each of a folder's sandboxes tells of its held files.
      const known = this.waiting.some(({ request }) => request.id === params.id);
      this.waiting.push({ sandbox, request: params });
      this.keep(() => true);
      if (!known) void attempt(() => this.ask({ sandbox, request: params }));
    });
  }

  async pick(): Promise<void> {
    const choices = this.distinct().map((waiting) => ({ label: waiting.request.title, description: waiting.sandbox.label, waiting }));
    const chosen = choices.length > 1 ? await vscode.window.showQuickPick(choices, { title: "usher: answer which request?" }) : choices[0];
    if (chosen) await this.ask(chosen.waiting);
    else if (choices.length === 0) tell("No request is waiting.");
  }

  dispose(): void {
    this.status.dispose();
  }

  private async ask({ sandbox, request }: Waiting): Promise<void> {
    const { id, kind, summary } = request;
    const text = inert(`${sandbox.label} (${sandbox.folder.name}) asks to ${summary}`);
    const choice = await vscode.window.showWarningMessage(text, ...(kind === "held" ? ["Review", "Discard"] : ["Allow Once", "Always Allow", "Deny"]));
    if (!choice) return;
    // A held file outlasts its sandbox.
    const { server } = kind === "held" ? await this.sandboxes.any(sandbox.folder) : sandbox;
    if (choice === "Review") await this.review(sandbox.folder, request);
    else if (choice === "Deny" || choice === "Discard") await server.call("requests/deny", { id });
    else tell((await server.call("requests/approve", { id, save: choice === "Always Allow" })).message);
  }

  private async review(folder: vscode.WorkspaceFolder, { id, target, title }: Request): Promise<void> {
    const { text, digest } = await (await this.sandboxes.any(folder)).server.call("requests/review", { id });
    await this.documents.show(`${path.basename(target)}.diff`, text);
    const choice = await vscode.window.showWarningMessage(inert(`Allow the sandbox to ${title}, as shown? It takes effect outside the sandbox.`), "Apply", "Discard");
    if (!choice) return;
    const { server } = await this.sandboxes.any(folder);
    tell((await (choice === "Apply" ? server.call("requests/approve", { id, digest }) : server.call("requests/deny", { id }))).message);
  }

  private distinct(): Waiting[] {
    return [...new Map(this.waiting.map((waiting) => [waiting.request.id, waiting])).values()];
  }

  private keep(which: (waiting: Waiting) => boolean): void {
    this.waiting = this.waiting.filter((waiting) => this.sandboxes.has(waiting.sandbox) && which(waiting));
    const count = this.distinct().length;
    this.status.text = `$(shield) ${count} ${count === 1 ? "request" : "requests"}`;
    if (count > 0) this.status.show();
    else this.status.hide();
  }
}
