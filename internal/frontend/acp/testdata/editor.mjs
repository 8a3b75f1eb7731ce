// An editor built on the official SDK. It sends each prompt in turn, allows
// whatever the agent asks, and prints every update as a line of JSON.
// Arguments: the SDK's entry file, the prompts as JSON, the agent's command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";

const [entry, prompts, command, ...args] = process.argv.slice(2);
const acp = await import(entry);
const version = acp.PROTOCOL_VERSION;
const agent = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
const exited = once(agent, "exit");
const info = { name: "editor", version: "1" };
let idle = () => {};

await acp
  .client({ name: "editor" })
  .onRequest(acp.methods.client.session.requestPermission, ({ params }) => ({
    outcome: { outcome: "selected", optionId: params.options.find((o) => o.kind === "allow_once").optionId },
  }))
  .onNotification(acp.methods.client.session.update, ({ params }) => {
    console.log(JSON.stringify(params.update));
    if (params.update.state === "idle" && params.update.stopReason) idle();
  })
  .connectWith(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (ctx) => {
    const offer = version === 1 ? { clientCapabilities: { fs: { readTextFile: true, writeTextFile: true }, terminal: true } } : { info };
    const agreed = await ctx.request(acp.methods.agent.initialize, { protocolVersion: version, ...offer });
    const session = await ctx.request(acp.methods.agent.session.new, { cwd: process.cwd(), mcpServers: [] });
    console.log(JSON.stringify({ version: agreed.protocolVersion, availableCommands: session.availableCommands }));
    for (const text of JSON.parse(prompts)) {
      const ended = new Promise((resolve) => (idle = resolve));
      await ctx.request(acp.methods.agent.session.prompt, { sessionId: session.sessionId, prompt: [{ type: "text", text }] });
      if (version > 1) await ended;
    }
  });
agent.stdin.end();
process.exit((await exited)[0]);
