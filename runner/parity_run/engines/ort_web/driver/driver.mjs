// onnxruntime-web as a program that speaks parity-run's protocol.
//
//   node driver.mjs --prefix FOLDER [--backend wasm|webgpu] [--bundle FILE] [--browser PROGRAM] [--browser-flag=FLAG]...
//
// FOLDER is where `npm install --prefix FOLDER onnxruntime-web` put it. WASM runs in Node unless a browser is
// named. WebGPU runs in the browser that is named, or else in the Chromium on PATH.

import { Console } from "node:console";
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";

import { Chromium, findChromium } from "./chromium.mjs";
import { Engine, refusal, UnavailableError, wasmBackend } from "./engine.mjs";
import { encode, readMessages } from "./messages.mjs";
import { PageServer } from "./server.mjs";

const NODE_BUNDLE = "ort.node.min.mjs";
const BROWSER_BUNDLES = { wasm: "ort.wasm.min.mjs", webgpu: "ort.webgpu.min.mjs" };

let chromium = null;

/** Returns a function from a request to the chunks of its answer. */
async function start() {
  const { values: settings } = parseArgs({
    options: {
      prefix: { type: "string", default: "." },
      backend: { type: "string", default: "wasm" },
      bundle: { type: "string" },
      browser: { type: "string" },
      "browser-flag": { type: "string", multiple: true, default: [] },
    },
  });
  if (!Object.hasOwn(BROWSER_BUNDLES, settings.backend)) {
    throw new Error(`unknown backend "${settings.backend}": there are wasm and webgpu`);
  }
  const dist = resolve(settings.prefix, "node_modules", "onnxruntime-web", "dist");
  if (!existsSync(dist)) {
    throw new Error(`onnxruntime-web is not in ${resolve(settings.prefix)}. Install it there with npm`);
  }
  const inNode = settings.backend === "wasm" && !settings.browser;
  const bundle = settings.bundle ?? (inNode ? NODE_BUNDLE : BROWSER_BUNDLES[settings.backend]);
  if (!existsSync(join(dist, bundle))) throw new Error(`there is no bundle ${bundle} in ${dist}`);
  return inNode ? startInNode(dist, bundle) : startInBrowser(dist, bundle, settings);
}

async function startInNode(dist, bundle) {
  const ort = await import(pathToFileURL(join(dist, bundle)));
  const engine = new Engine(ort, wasmBackend, { bundle, host: `Node/${process.versions.node}` });
  return async (request) => encode(await engine.answer(request));
}

async function startInBrowser(dist, bundle, settings) {
  const server = await PageServer.start(dist);
  chromium = new Chromium(settings.browser ?? findChromium(), settings["browser-flag"]);
  const host = await chromium.open(server.url);
  const callPage = (call) => chromium.evaluate(`import("${server.url}page.mjs").then((page) => page.${call})`);
  await callPage(`start(${JSON.stringify({ backend: settings.backend, bundle, host })})`);
  return async (request) => {
    server.request = encode(request);
    server.answer = null;
    await callPage("exchange()");
    return [server.answer];
  };
}

function write(chunk) {
  return new Promise((done, fail) => process.stdout.write(chunk, (error) => (error ? fail(error) : done())));
}

async function exit(code) {
  await chromium?.close();
  process.exit(code);
}

// Node's own report would quote the line that threw, and that is the whole of a minified bundle.
function crash(error) {
  console.error(error?.message ?? error);
  return exit(1);
}

// Standard output carries the answers alone.
globalThis.console = new Console(process.stderr);
process.on("uncaughtException", crash);
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => exit(128 + constants.signals[signal]));

// An engine that cannot start says why in each answer.
const answer = await start().catch((error) => () => encode(refusal(new UnavailableError(error.message))));
for await (const request of readMessages(process.stdin)) {
  for (const chunk of await answer(request)) await write(chunk);
}
await exit(0);
