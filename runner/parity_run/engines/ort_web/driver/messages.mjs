// The protocol's framing: a line of JSON, then the bytes that it announces. Used in Node and in the page.

const NEWLINE = 10;

/** Yields each `{line, blobs}` in a stream of byte chunks. */
export async function* readMessages(chunks) {
  const reader = new ByteReader(chunks);
  for (let text = await reader.line(); text !== null; text = await reader.line()) {
    const line = JSON.parse(text);
    const blobs = [];
    for (const { bytes } of announced(line)) blobs.push(await reader.bytes(bytes));
    yield { line, blobs };
  }
}

/** The chunks of one message. */
export function encode({ line, blobs = [] }) {
  return [new TextEncoder().encode(`${JSON.stringify(line)}\n`), ...blobs];
}

function announced(line) {
  if (line.op === "load") return line.files;
  if (line.op === "run") return line.inputs;
  return [];
}

class ByteReader {
  #chunks;
  #unread = new Uint8Array();

  constructor(chunks) {
    this.#chunks = chunks[Symbol.asyncIterator]();
  }

  /** `null` at the end of the input. */
  async line() {
    if (!(await this.#hasMore())) return null;
    const decoder = new TextDecoder();
    let text = "";
    while (await this.#hasMore()) {
      const end = this.#unread.indexOf(NEWLINE);
      if (end >= 0) return text + decoder.decode(this.#take(end + 1));
      text += decoder.decode(this.#take(this.#unread.length), { stream: true });
    }
    throw new Error("the input ended within a request's line");
  }

  /** In a buffer of their own, which any typed array can view. */
  async bytes(count) {
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count; ) {
      if (!(await this.#hasMore())) throw new Error(`the input ended after ${filled} of ${count} bytes`);
      const part = this.#take(count - filled);
      bytes.set(part, filled);
      filled += part.length;
    }
    return bytes;
  }

  async #hasMore() {
    while (!this.#unread.length) {
      const { done, value } = await this.#chunks.next();
      if (done) return false;
      this.#unread = value;
    }
    return true;
  }

  #take(count) {
    const taken = this.#unread.subarray(0, count);
    this.#unread = this.#unread.subarray(count);
    return taken;
  }
}
