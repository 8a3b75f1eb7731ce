// A tree whose nodes fetch their own children.

import * as vscode from "vscode";
import { describe } from "./messages";

export interface Node extends Pick<vscode.TreeItem, "id" | "label" | "description" | "tooltip" | "iconPath" | "collapsibleState" | "contextValue" | "command"> {
  children?: () => Node[] | Promise<Node[]>;
}

export const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;

export function remark(label: string, icon: "info" | "warning" | "error"): Node {
  return { label, tooltip: label, iconPath: new vscode.ThemeIcon(icon) };
}

export class Tree implements vscode.TreeDataProvider<Node> {
  private readonly changes = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changes.event;

  constructor(private readonly ofFolder: (folder: vscode.WorkspaceFolder) => Promise<Node[]>) {}

  refresh(): void {
    this.changes.fire(undefined);
  }

  getTreeItem(node: Node): vscode.TreeItem {
    return Object.assign(new vscode.TreeItem(""), node);
  }

  async getChildren(node?: Node): Promise<Node[]> {
    const folders = vscode.workspace.workspaceFolders ?? [];
    try {
      if (node) return (await node.children?.()) ?? [];
      if (folders.length === 1 && folders[0]) return await this.ofFolder(folders[0]);
      return folders.map((folder) => ({ label: folder.name, collapsibleState: Expanded, children: () => this.ofFolder(folder) }));
    } catch (error) {
      return [remark(describe(error), "error")];
    }
  }
}
