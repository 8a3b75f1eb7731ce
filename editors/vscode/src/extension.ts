// Joins the extension's parts to the editor.

import * as vscode from "vscode";
import { Checkpoints, type Step, type UndoNode } from "./checkpoints";
import { addDirectory, removeDirectory } from "./directories";
import { Documents, scheme } from "./documents";
import { attempt } from "./messages";
import { type RuleNode, policyNodes } from "./policy";
import type { ChangedFile } from "./protocol";
import { Requests } from "./requests";
import { Sandboxes } from "./sandboxes";
import { Terminals } from "./terminals";
import { Tree } from "./tree";

const pollInterval = 2000;

let closeAll: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("usher");
  const sandboxes = new Sandboxes(log);
  const documents = new Documents();
  const terminals = new Terminals(sandboxes);
  const requests = new Requests(sandboxes, documents);
  const checkpoints = new Checkpoints(sandboxes, documents);
  const policyTree = new Tree((folder) => policyNodes(sandboxes, folder));
  const checkpointTree = new Tree((folder) => checkpoints.nodes(folder));
  const checkpointView = vscode.window.createTreeView("usher.checkpoints", { treeDataProvider: checkpointTree });
  closeAll = () => sandboxes.closeAll();

  const refreshing = (action: PromiseLike<unknown>) => Promise.resolve(action).finally(() => checkpointTree.refresh());
  const commands: Record<string, (...args: never[]) => unknown> = {
    openTerminal: () => terminals.open(),
    startAgent: () => terminals.startAgent(),
    addDirectory: () => addDirectory(sandboxes),
    addThisDirectory: (uri: vscode.Uri) => addDirectory(sandboxes, uri),
    removeDirectory: (node?: RuleNode) => removeDirectory(sandboxes, node?.directory),
    answerRequest: () => requests.pick(),
    showPolicy: () => vscode.commands.executeCommand("usher.policy.focus"),
    showCheckpoints: () => refreshing(vscode.commands.executeCommand("usher.checkpoints.focus")),
    showFile: (step: Step, file: ChangedFile) => checkpoints.showFile(step, file),
    takeCheckpoint: () => refreshing(checkpoints.take()),
    undo: (node?: UndoNode) => refreshing(checkpoints.undo(node)),
    refresh: () => sandboxes.closeViewers(),
    showLog: () => log.show(),
  };

  let shown = "";
  const followCheckpoints = async () => {
    const revision = checkpointView.visible ? await checkpoints.revision().catch(() => shown) : shown;
    if (revision !== shown) checkpointTree.refresh();
    shown = revision;
  };
  const poll = setInterval(() => void followCheckpoints(), pollInterval);

  context.subscriptions.push(
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`usher.${name}`, (...args: never[]) => attempt(() => run(...args)))),
    vscode.window.onDidCloseTerminal((terminal) => terminals.closed(terminal)),
    vscode.window.createTreeView("usher.policy", { treeDataProvider: policyTree }),
    vscode.workspace.registerTextDocumentContentProvider(scheme, documents),
    vscode.workspace.onDidChangeWorkspaceFolders(() => sandboxes.closeViewers()),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("usher") && sandboxes.closeViewers()),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => uri.path.endsWith("/settings.json") && sandboxes.closeViewers()),
    sandboxes.onChange(() => {
      policyTree.refresh();
      checkpointTree.refresh();
    }),
    checkpointView.onDidChangeVisibility(({ visible }) => {
      if (visible) checkpointTree.refresh();
    }),
    new vscode.Disposable(() => clearInterval(poll)),
    checkpointView,
    requests,
    log,
  );
}

export async function deactivate(): Promise<void> {
  await closeAll?.();
}
