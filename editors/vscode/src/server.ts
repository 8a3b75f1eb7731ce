// One usher serve process, and the JSON-RPC connection to it.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import * as vscode from "vscode";
import { ProgramError } from "./program";
import { type Description, type Methods, type Notification, type Response, protocolVersion, revision } from "./protocol";

const keptErrorText = 2000;

export class Server {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly calls = new Map<number, (response: Response) => void>();
  private readonly notifications = new vscode.EventEmitter<Notification>();
  private lastId = 0;
  private stderr = "";
  private lastWords: string | undefined;

  readonly onNotification = this.notifications.event;
  /** Settles when the process has ended, with what it last said. */
  readonly ended: Promise<string>;

  constructor(
    readonly program: string,
    args: string[],
    log: vscode.OutputChannel,
  ) {
    this.child = spawn(program, ["serve", ...args], { cwd: "/" });
    this.child.stdin.on("error", () => undefined); // the process is ending, which is reported below
    this.child.stderr.setEncoding("utf8").on("data", (text: string) => {
      log.append(text);
      this.stderr = (this.stderr + text).slice(-keptErrorText);
    });
    createInterface(this.child.stdout).on("line", (line) => this.receive(line));
    this.ended = new Promise((resolve) => {
      this.child.on("error", (error) => (this.stderr = error.message));
      this.child.on("close", (code, signal) => {
        const how = signal ? `it was ended by ${signal}` : `it exited with status ${code ?? 0}`;
        this.lastWords ??= (code && this.stderr.trim().replace(/^usher: /, "")) || how;
        for (const settle of this.calls.values()) settle({ id: null, error: { message: this.lastWords } });
        resolve(this.lastWords);
      });
    });
  }

  /** Fails unless this is a recent usher, and it confines. */
  async greet(): Promise<Description> {
    const update = "Install a newer one, or set usher.path in your user settings.";
    const about = await this.call("initialize", {}).catch((error: unknown) => {
      if (/^unknown (flag|command)/.test(this.lastWords ?? "")) throw new ProgramError(`${this.program} is too old for this extension. ${update}`);
      throw new Error(`usher did not start: ${(error as Error).message}`);
    });
    if (about.protocolVersion > protocolVersion) throw new Error(`usher ${about.version} is too new for this extension. Update the extension.`);
    if ((about.revision ?? 1) < revision) throw new ProgramError(`usher ${about.version} is too old for this extension. ${update}`);
    if (!about.confined) throw new Error("Your usher settings turn confinement off, so nothing was started. `usher explain` names the file.");
    return about;
  }

  call<M extends keyof Methods>(method: M, params: Methods[M][0]): Promise<Methods[M][1]> {
    if (this.lastWords !== undefined) return Promise.reject(new Error("That sandbox has ended. Open a new confined terminal."));
    const id = ++this.lastId;
    this.child.stdin.write(JSON.stringify({ jsonrpc: "2.0", id, method, params }) + "\n");
    return new Promise((resolve, reject) => {
      this.calls.set(id, ({ result, error }) => {
        this.calls.delete(id);
        if (error) reject(new Error(error.message));
        else resolve(result as Methods[M][1]);
      });
    });
  }

  /** Ends the sandbox and every process in it. */
  close(): Promise<string> {
    this.child.stdin.end();
    return this.ended;
  }

  private receive(line: string): void {
    let message: Notification | Response;
    try {
      message = JSON.parse(line) as Notification | Response;
    } catch {
      this.lastWords = `${this.program} does not speak usher's protocol; check usher.path`;
      this.child.kill();
      return;
    }
    if ("method" in message) this.notifications.fire(message);
    else this.calls.get(message.id ?? 0)?.(message);
  }
}
