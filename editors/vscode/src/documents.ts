// Read-only documents whose content comes from usher.

import * as vscode from "vscode";
import type { Content } from "./protocol";

export const scheme = "usher";

/** Enough for every open tab. Older documents stay open, but cannot be loaded again. */
const maxKept = 200;

export class Documents implements vscode.TextDocumentContentProvider {
  private readonly texts = new Map<string, string>();
  private lastId = 0;

  add(name: string, { content, encoding }: Content): vscode.Uri {
    const id = String(++this.lastId);
    this.texts.set(id, encoding ? `Binary content, ${Buffer.byteLength(content, encoding)} bytes` : content);
    this.texts.delete(String(this.lastId - maxKept));
    return vscode.Uri.from({ scheme, path: name.replace(/^\/*/, "/"), query: id });
  }

  async show(name: string, text: string): Promise<void> {
    await vscode.window.showTextDocument(this.add(name, { content: text }));
  }

  provideTextDocumentContent({ query }: vscode.Uri): string | undefined {
    return this.texts.get(query);
  }
}
