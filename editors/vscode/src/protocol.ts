// The part of usher serve's protocol that the extension uses. docs/app-server.md is its reference.

export const protocolVersion = 1;
/** The oldest revision that has everything below. */
export const revision = 2;

export interface Description {
  protocolVersion: number;
  revision?: number;
  version: string;
  sandbox: string;
  workspace: string;
  confined: boolean;
  command?: string[];
}

export interface Rule {
  kind: string;
  target: string;
  source: string;
  status: "enforced" | "watched" | "ignored";
  reason?: string;
  detail?: string;
}

export interface Policy {
  backend: string;
  workspace: string;
  rules: Rule[];
  notes: { source: string; message: string }[] | null;
}

export interface Request {
  id: string;
  kind: string;
  target: string;
  title: string;
  summary: string;
}

export interface Checkpoint {
  id: string;
  time: string;
  kind: string;
  command?: string;
}

export interface Listing {
  checkpoints: Checkpoint[];
  leftOut: { path: string; reason: string; more?: number }[];
}

export interface ChangedFile {
  path: string;
  status: "added" | "modified" | "deleted";
  added: number;
  removed: number;
  withheld?: string;
}

export interface Content {
  content: string;
  encoding?: "base64";
}

export interface Notice {
  message: string;
  hint?: string;
}

export interface Selection {
  id?: string;
  paths?: string[];
}

type None = Record<string, never>;

/** Each method's params and result. */
export interface Methods {
  initialize: [None, Description];
  "policy/explain": [None, Policy];
  "dirs/add": [{ path: string; readOnly: boolean; noSave: boolean }, Notice];
  "dirs/remove": [{ path: string }, Notice];
  "requests/subscribe": [None, None];
  "requests/review": [{ id: string }, { text: string; digest: string }];
  "requests/approve": [{ id: string; save?: boolean; digest?: string }, Notice];
  "requests/deny": [{ id: string }, Notice];
  "fs/read": [{ path: string }, Content];
  "checkpoint/list": [None, Listing];
  "checkpoint/take": [None, Listing];
  "checkpoint/diff": [{ id: string; to?: string }, { files: ChangedFile[]; refs: { name: string }[] }];
  "checkpoint/read": [{ id: string; path: string }, Content];
  "checkpoint/plan": [Selection, { id: string; actions: unknown[] | null; text: string; digest: string }];
  "checkpoint/undo": [Selection & { digest: string }, Notice];
}

export type Notification =
  | { method: "requests/new"; params: Request }
  | { method: "requests/closed"; params: { id: string } }
  | { method: "policy/changed" | "policy/denied" | "policy/alert"; params: Notice };

export interface Response {
  id: number | null;
  result?: unknown;
  error?: { message: string };
}
