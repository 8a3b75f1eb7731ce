// The checkpoints view, with each step in the diff editor, and undo.

import * as vscode from "vscode";
import type { Documents } from "./documents";
import { inert, tell } from "./messages";
import type { ChangedFile, Checkpoint, Selection } from "./protocol";
import { type Sandboxes, pickFolder } from "./sandboxes";
import { Collapsed, Expanded, type Node, remark } from "./tree";

/** What happened from one checkpoint to the next, or to the present. */
export interface Step {
  folder: vscode.WorkspaceFolder;
  id: string;
  to?: string;
}

export interface UndoNode extends Node {
  undo?: Selection & { folder: vscode.WorkspaceFolder };
}

/** A dialog cannot scroll, so a longer plan opens as a document. */
const maxDialogLines = 16;

export class Checkpoints {
  constructor(
    private readonly sandboxes: Sandboxes,
    private readonly documents: Documents,
  ) {}

  async nodes(folder: vscode.WorkspaceFolder): Promise<Node[]> {
    const { checkpoints, leftOut } = await (await this.sandboxes.any(folder)).server.call("checkpoint/list", {});
    const steps = checkpoints.map((checkpoint, i) => this.stepNode(checkpoint, { folder, id: checkpoint.id, to: checkpoints[i + 1]?.id })).reverse();
    const omitted = leftOut.map(({ path, more, reason }) => remark(`${path || `${more ?? 0} more`}: ${reason}`, "info"));
    return omitted.length > 0 ? [...steps, { label: "Not recorded", collapsibleState: Collapsed, children: () => omitted }] : steps;
  }

  /** Changes whenever a running sandbox takes a checkpoint, of which usher sends no notice. */
  async revision(): Promise<string> {
    const servers = (vscode.workspace.workspaceFolders ?? []).flatMap((folder) => this.sandboxes.running(folder).slice(0, 1));
    const listings = await Promise.all(servers.map(({ server }) => server.call("checkpoint/list", {})));
    return listings.map(({ checkpoints }) => checkpoints.at(-1)?.id).join();
  }

  async take(): Promise<void> {
    const folder = await pickFolder();
    if (!folder) return;
    const [sandbox] = this.sandboxes.running(folder);
    if (!sandbox) throw new Error("Only a running sandbox takes checkpoints. Open a confined terminal, which takes one as it starts.");
    tell(`The folder is as in checkpoint ${(await sandbox.server.call("checkpoint/take", {})).checkpoints.at(-1)?.id ?? ""}.`);
  }

  async showFile({ folder, id, to }: Step, { path, status, withheld }: ChangedFile): Promise<void> {
    if (withheld) throw new Error(`${path} is not shown: ${withheld}`);
    const { server } = await this.sandboxes.any(folder);
    const before = await server.call("checkpoint/read", { id, path });
    // The present is read inside the sandbox, which may have put a link at that path.
    const after = status === "deleted" ? { content: "" } : await (to ? server.call("checkpoint/read", { id: to, path }) : server.call("fs/read", { path }));
    await vscode.commands.executeCommand("vscode.diff", this.documents.add(path, before), this.documents.add(path, after), `${path} (${id} ↔ ${to ?? "now"})`);
  }

  /** With no node, it goes back to the start of the last run. */
  async undo(node?: UndoNode): Promise<void> {
    const folder = node?.undo?.folder ?? (await pickFolder());
    if (!folder) return;
    const paths = node?.undo?.paths;
    const { id, text, digest, actions } = await (await this.sandboxes.any(folder)).server.call("checkpoint/plan", { id: node?.undo?.id, paths });
    if (!actions?.length) {
      tell(text);
      return;
    }
    const modal = text.split("\n").length <= maxDialogLines;
    if (!modal) await this.documents.show(`undo to ${id}.txt`, text);
    if (!(await vscode.window.showWarningMessage(`Go back to checkpoint ${id}${modal ? "" : ", as shown"}?`, { modal, detail: inert(text) }, "Undo"))) return;
    tell((await (await this.sandboxes.any(folder)).server.call("checkpoint/undo", { id, paths, digest })).message);
  }

  private stepNode({ id, kind, command, time }: Checkpoint, step: Step): UndoNode {
    return {
      id: `${step.folder.index} ${id} ${step.to ?? "now"}`,
      label: step.to ? `${id} → ${step.to}` : `${id} → now`,
      description: `from ${new Date(time).toLocaleTimeString()}, ${kind}${command ? ` of ${command === "serve" ? "a terminal" : command}` : ""}`,
      tooltip: `What changed after checkpoint ${id}, taken on ${new Date(time).toLocaleString()}. Undo goes back to it.`,
      iconPath: new vscode.ThemeIcon("history"),
      collapsibleState: step.to ? Collapsed : Expanded,
      contextValue: "undoable",
      undo: { folder: step.folder, id },
      children: () => this.fileNodes(step),
    };
  }

  private async fileNodes(step: Step): Promise<Node[]> {
    const { folder, id, to } = step;
    const { files, refs } = await (await this.sandboxes.any(folder)).server.call("checkpoint/diff", { id, to });
    const nodes: Node[] = files.map(
      (file): UndoNode => ({
        label: file.path,
        description: file.withheld ?? `+${file.added} -${file.removed}`,
        iconPath: new vscode.ThemeIcon({ added: "diff-added", modified: "diff-modified", deleted: "diff-removed" }[file.status]),
        command: file.path.endsWith("/") ? undefined : { title: "Show Changes", command: "usher.showFile", arguments: [step, file] },
        contextValue: "undoable",
        undo: { folder, id, paths: [file.path] },
      }),
    );
    nodes.push(...refs.map(({ name }) => ({ label: name, iconPath: new vscode.ThemeIcon("git-branch") })));
    return nodes.length > 0 ? nodes : [remark("No changes", "info")];
  }
}
