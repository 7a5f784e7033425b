// Answers requests with onnxruntime-web, in Node or in the page.

import { toBytes, toTensor } from "./tensors.mjs";

/** What was asked for cannot be had here. That is no verdict on the model. */
export class UnavailableError extends Error {}

export function refusal(error) {
  const line = { error: error?.message ?? String(error) };
  if (error instanceof UnavailableError || line.error.startsWith("no available backend")) line.unavailable = true;
  return { line };
}

/** A backend makes sessions, and says where they run. */
export const wasmBackend = {
  async open(ort, model, options, layout) {
    if (layout) throw new UnavailableError('the option "layout" needs the backend webgpu');
    const session = await ort.InferenceSession.create(model, { ...options, executionProviders: ["wasm"] });
    return { session, details: { backend: "wasm" } };
  },
};

export class Engine {
  #ort;
  #backend;
  #details;
  #session = null;
  #outputs = [];

  constructor(ort, backend, details) {
    // Each core has a worker of its own.
    ort.env.wasm.numThreads = 1;
    this.#ort = ort;
    this.#backend = backend;
    this.#details = details;
  }

  async answer({ line, blobs }) {
    try {
      if (line.op === "hello") return this.#hello();
      if (line.op === "load") return await this.#load(line, blobs);
      if (line.op === "run") return await this.#run(line, blobs);
      throw new Error(`unknown op ${JSON.stringify(line.op)}`);
    } catch (error) {
      // After a trap the engine's memory cannot be trusted with another model, so it is a crash.
      if (error instanceof WebAssembly.RuntimeError) throw error;
      return refusal(error);
    }
  }

  #hello() {
    return { line: { protocol: 1, name: "onnxruntime-web", version: this.#ort.env.versions.web } };
  }

  async #load({ files, outputs, options }, [model, ...weights]) {
    const previous = this.#session;
    this.#session = null;
    await previous?.release();

    const { optimization = "all", layout, ...others } = options ?? {};
    const [unknown] = Object.keys(others);
    if (unknown) throw new UnavailableError(`unknown option "${unknown}": there are "optimization" and "layout"`);
    const sessionOptions = {
      graphOptimizationLevel: optimization,
      externalData: weights.map((data, position) => ({ path: files[position + 1].name, data })),
    };
    const { session, details } = await this.#backend.open(this.#ort, model, sessionOptions, layout);
    this.#session = session;
    this.#outputs = outputs;
    return { line: { details: { ...this.#details, ...details } } };
  }

  async #run({ inputs }, blobs) {
    if (!this.#session) throw new Error("no model is loaded");
    const feeds = inputs.map((input, position) => [input.name, toTensor(this.#ort, input, blobs[position])]);
    const start = performance.now();
    const results = await this.#session.run(Object.fromEntries(feeds), this.#outputs);
    const seconds = (performance.now() - start) / 1000;

    const tensors = this.#outputs.map((name) => results[name]);
    const outputs = tensors.map(({ type, dims, data }) => ({ dtype: type, shape: dims, bytes: data.byteLength }));
    return { line: { outputs, seconds }, blobs: tensors.map(toBytes) };
  }
}
