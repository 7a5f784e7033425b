// Runs in the browser. Node calls `start` once, then `exchange` for each request.

import { Engine, refusal, wasmBackend } from "./engine.mjs";
import { encode, readMessages } from "./messages.mjs";
import { webgpuBackend } from "./webgpu.mjs";

let engine;

export async function start({ backend, bundle, host }) {
  try {
    const chosen = backend === "webgpu" ? await webgpuBackend() : wasmBackend;
    engine = new Engine(await import(`./dist/${bundle}`), chosen, { bundle, host });
  } catch (error) {
    engine = { answer: () => refusal(error) };
  }
}

export async function exchange() {
  const response = await fetch("request");
  for await (const request of readMessages(response.body)) {
    await fetch("answer", { method: "POST", body: joined(encode(await engine.answer(request))) });
  }
}

/** A Blob would do, but large ones are spilled to disk under a quota. */
function joined(chunks) {
  const bytes = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
  let filled = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, filled);
    filled += chunk.length;
  }
  return bytes;
}
