// The WebGPU backend, in the page. ORT silently gives the CPU each node that it has no shader for, and says
// so only in its verbose log. That log is therefore read.

import { UnavailableError } from "./engine.mjs";

const VERBOSE = 0;
const CHATTER = /\[[VI]:onnxruntime/;
const PROVIDER = /(All nodes|Node\(s\)) placed on \[(\w+)\]\. Number of nodes: (\d+)/;
const NODE = /VerifyEachNodeIsAssignedToAnEp\] +(\w+) \(/;
// The second is that of ort.min.mjs.
const WEBGPU_PROVIDERS = ["WebGpuExecutionProvider", "JsExecutionProvider"];

/** Call this before ORT is imported, which keeps the `console.error` that it finds. */
export async function webgpuBackend() {
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) throw new UnavailableError("the browser offers no WebGPU adapter");
  const { vendor, architecture, description } = adapter.info;
  const adapterName = [vendor, architecture, description].filter(Boolean).join(" ");

  let listener = null;
  const logError = console.error;
  console.error = (...parts) => (CHATTER.test(parts[0]) ? listener?.(parts[0]) : logError(...parts));

  return {
    async open(ort, model, options, layout) {
      if (![undefined, "NCHW", "NHWC"].includes(layout)) {
        throw new UnavailableError('the option "layout" must be NCHW or NHWC');
      }
      const log = [];
      listener = (line) => log.push(line);
      const session = await ort.InferenceSession.create(model, {
        ...options,
        executionProviders: [{ name: "webgpu", preferredLayout: layout }],
        logSeverityLevel: VERBOSE,
      }).finally(() => (listener = null));

      (await ort.env.webgpu.device).lost.then(crashOnLoss);

      const placement = readPlacement(log);
      if (!placement.webgpu_nodes) {
        await session.release();
        throw new UnavailableError(
          `no node of the model would run on WebGPU (${adapterName}), and ${placement.cpu_nodes} on the CPU`,
        );
      }
      return { session, details: { backend: "webgpu", adapter: adapterName, ...placement } };
    },
  };
}

/** Without its device, every later run would fail or hang. ORT itself destroys one with its last session. */
function crashOnLoss({ reason, message }) {
  if (reason !== "destroyed") globalThis.crashDriver(`the WebGPU device was lost: ${message}`);
}

/** Counts the nodes of the optimised graph, those of its subgraphs too, without the copies between devices. */
function readPlacement(log) {
  const nodes = { webgpu: 0, cpu: 0 };
  const cpuOperators = new Set();
  let device = null;
  for (const line of log) {
    const [, , provider, count] = line.match(PROVIDER) ?? [];
    const [, operator] = line.match(NODE) ?? [];
    if (provider) {
      device = WEBGPU_PROVIDERS.includes(provider) ? "webgpu" : "cpu";
      nodes[device] += Number(count);
    } else if (operator?.startsWith("Memcpy")) {
      nodes[device] -= 1;
    } else if (operator && device === "cpu") {
      cpuOperators.add(operator);
    }
  }
  return { webgpu_nodes: nodes.webgpu, cpu_nodes: nodes.cpu, cpu_operators: [...cpuOperators].sort() };
}
