// Serves the page on loopback, and carries one request to it and one answer back.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { dirname, extname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

const HERE = dirname(fileURLToPath(import.meta.url));
const TYPES = { ".mjs": "text/javascript", ".wasm": "application/wasm" };
const FILE = /^(dist\/)?([\w.-]+\.(?:mjs|wasm))$/;

export class PageServer {
  /** The chunks that the page fetches next. */
  request = [];
  /** The bytes that the page sent last. */
  answer = null;
  url;
  #dist;
  // Other users of this machine can reach the port, but cannot guess the path.
  #root = `/${randomUUID()}/`;

  /** `dist` is the folder of onnxruntime-web's bundles. */
  static async start(dist) {
    const pages = new PageServer();
    const server = createServer((request, response) =>
      pages.#respond(request, response).catch(() => response.writeHead(404).end()),
    );
    // A connection that is closed just as the page reuses it would fail the request.
    server.keepAliveTimeout = 0;
    await once(server.listen(0, "127.0.0.1"), "listening");
    pages.#dist = dist;
    pages.url = `http://127.0.0.1:${server.address().port}${pages.#root}`;
    return pages;
  }

  async #respond(request, response) {
    if (!request.url.startsWith(this.#root)) throw new Error("not found");
    const path = request.url.slice(this.#root.length);
    response.setHeader("Cache-Control", "no-store");
    if (path === "") {
      response.setHeader("Content-Type", "text/html").write('<!doctype html><link rel="icon" href="data:,">');
    } else if (path === "request") {
      for (const chunk of this.request.splice(0)) response.write(chunk);
    } else if (path === "answer") {
      this.answer = await buffer(request);
    } else {
      const [, inDist, name] = path.match(FILE);
      const content = await readFile(join(inDist ? this.#dist : HERE, name));
      response.setHeader("Content-Type", TYPES[extname(name)]).write(content);
    }
    response.end();
  }
}
