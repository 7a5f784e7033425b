// One page in a headless Chromium, driven over the DevTools pipe. Chromium exits when that pipe closes, so it
// cannot outlive this process, however that ends.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { accessSync, constants, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, resolve } from "node:path";

import { UnavailableError } from "./engine.mjs";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const FLAGS = [
  "--headless",
  "--remote-debugging-pipe",
  "--no-first-run",
  "--no-startup-window",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-breakpad",
  "--disable-extensions",
  "--disable-quic",
  "--disable-sync",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  // Without a GPU, this gives the software adapter SwiftShader.
  "--enable-unsafe-webgpu",
];
// Chromium's own log is mostly noise, so it is shown only when Chromium dies.
const KEPT_LOG_CHARACTERS = 2000;

export function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const found = NAMES.flatMap((name) => folders.map((folder) => resolve(folder, name))).find(isProgram);
  if (found) return found;
  throw new UnavailableError(`none of ${NAMES.join(", ")} is on PATH. Install Chromium, or name one with "browser"`);
}

function isProgram(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export class Chromium {
  #child;
  #profile = mkdtempSync(resolve(tmpdir(), "parity-run-chromium-"));
  #replies = new EventEmitter();
  #lastId = 0;
  #page;
  #log = "";
  #closed;
  #failure;

  constructor(program, flags) {
    // As root, Chromium does not start with its sandbox.
    const sandbox = process.getuid?.() === 0 ? ["--no-sandbox"] : [];
    this.#child = spawn(program, [...FLAGS, ...sandbox, `--user-data-dir=${this.#profile}`, ...flags], {
      // Chromium makes a socket in TMPDIR, and does not start where that path is long.
      cwd: this.#profile,
      env: { ...process.env, TMPDIR: "." },
      stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"],
    });
    const [, , log, commands, messages] = this.#child.stdio;
    log.on("data", (text) => (this.#log = (this.#log + text).slice(-KEPT_LOG_CHARACTERS)));
    // A broken pipe means that Chromium has gone, which `close` tells better.
    for (const pipe of [commands, messages]) pipe.on("error", () => {});
    let partial = "";
    messages.setEncoding("utf8").on("data", (text) => {
      const whole = (partial + text).split("\0");
      partial = whole.pop();
      for (const message of whole) this.#receive(JSON.parse(message));
    });

    this.#closed = new Promise((closed) => this.#child.on("close", closed));
    this.#child.on("error", (error) => this.#failWith(`cannot start ${program}: ${error.message}`));
    this.#child.on("close", (code, signal) => this.#failWith(`${program} ended with ${signal ?? `code ${code}`}`));
  }

  /** Returns the browser's name and release. The page can call `crashDriver(reason)`. */
  async open(url) {
    const { targetId } = await this.#send("Target.createTarget", { url: "about:blank" });
    this.#page = (await this.#send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
    await this.#send("Inspector.enable");
    await this.#send("Log.enable");
    await this.#send("Runtime.enable");
    await this.#send("Runtime.addBinding", { name: "crashDriver" });
    const { errorText } = await this.#send("Page.navigate", { url });
    if (errorText) throw new Error(`the browser cannot open the page: ${errorText}`);
    return (await this.#send("Browser.getVersion")).product;
  }

  async evaluate(expression) {
    const { exceptionDetails } = await this.#send("Runtime.evaluate", { expression, awaitPromise: true });
    if (!exceptionDetails) return;
    const [message] = (exceptionDetails.exception?.description ?? exceptionDetails.text).split("\n    at ");
    throw new Error(message);
  }

  async close() {
    this.#child.stdio[3].end();
    await this.#closed;
    rmSync(this.#profile, { recursive: true, force: true, maxRetries: 3 });
  }

  async #send(method, params) {
    if (this.#failure) throw this.#failure;
    const id = ++this.#lastId;
    this.#child.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId: this.#page })}\0`);
    const [{ result, error }] = await once(this.#replies, String(id));
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  #receive({ id, method, params, ...reply }) {
    if (id) this.#replies.emit(String(id), reply);
    if (method === "Inspector.targetCrashed") this.#failWith("the browser's page crashed");
    if (method === "Runtime.bindingCalled") this.#failWith(params.payload);
    if (method === "Log.entryAdded") console.error(params.entry.text);
    if (method === "Runtime.consoleAPICalled") {
      console.error(params.args.map((part) => part.description ?? part.value).join(" "));
    }
  }

  #failWith(reason) {
    this.#failure ??= new Error(`${this.#log}${reason}`);
    if (this.#replies.listenerCount("error")) this.#replies.emit("error", this.#failure);
  }
}
