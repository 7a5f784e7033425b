// Elements, axes and the frame of a chart. Names enter the page only as text nodes.

const WIDTH = 280, HEIGHT = 190, RIGHT = WIDTH - 14, TOP = 10, BOTTOM = HEIGHT - 34;
const LETTER_WIDTH = 6.4;
const SYMBOLS = { good: "●", bad: "×", plain: "●" };

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const tip = (text) => svg("title", {}, text);
const label = (x, y, anchor, text, attributes = {}) => svg("text", { x, y, "text-anchor": anchor, ...attributes }, text);
const cross = (x, y, title) => svg("path", { class: "cross", d: `M${x - 3},${y - 3}l6,6m0,-6l-6,6` }, tip(title));
const clip = (text, length) => (text.length > length ? "…" + text.slice(1 - length) : text);
const counted = (count) => count.toLocaleString("en");
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const bounded = (value) => Math.max(-Number.MAX_VALUE, Math.min(value, Number.MAX_VALUE));

function number(value) {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e9 || (size >= 1e6 && value % 1e4 === 0))
    ? value.toExponential(8).replace(/\.?0+e\+?/, "e")
    : String(+value.toPrecision(9));
}

// An axis over `values`, with ticks as [value, label] pairs. It works on halves, so that no span overflows.
function linear(title, values, whole = false) {
  let [low, high] = values.length ? [bounded(least(values)), bounded(most(values))] : [0, 0];
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (high - low <= Math.max(size * 1e-7, 1e-300)) {
    const margin = low === high ? size / 2 || 1 : size * 1e-7;
    [low, high] = [bounded(low - Math.max(margin, 1e-300)), bounded(high + Math.max(margin, 1e-300))];
  }
  const rough = Math.max((high / 2 - low / 2) / 2.5, whole ? 1 : 0), power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const ticks = [0, 1, 2, 3, 4, 5].map((n) => (Math.ceil(low / step) + n) * step).filter((tick) => tick <= high);
  return {
    title, low, high,
    share: (value) => (bounded(value) / 2 - low / 2) / (high / 2 - low / 2),
    ticks: ticks.map((tick) => [tick, number(tick)]),
  };
}

// Zero lies at the start, a power of ten below the smallest value.
function logarithmic(title, values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  if (!powers.length) return { title, share: () => 0, ticks: [[0, "0"]] };
  const axis = linear(title, [Math.ceil(least(powers)) - 1, Math.ceil(most(powers))], true);
  const ticks = axis.ticks.map(([power]) => [Number(`1e${power}`), `1e${power}`]);
  return {
    title,
    share: (value) => (value > 0 ? axis.share(Math.log10(value)) : 0),
    ticks: ticks.filter(([value]) => value > 0 && value < Infinity),
  };
}

// `draw` gets two functions that turn values into pixels, and returns the marks.
function chart({ caption, x, y, legend = [], top = TOP, right = RIGHT }, draw) {
  const widest = (axis) => LETTER_WIDTH * most([1, ...axis.ticks.map(([, text]) => text.length)]);
  const left = (y.title ? 22 : 8) + widest(y);
  const across = (value) => left + x.share(value) * (right - left);
  const up = (value) => BOTTOM - y.share(value) * (BOTTOM - top);
  const every = Math.ceil(((widest(x) + 8) * x.ticks.length) / (right - left));
  const inside = (at, text) => Math.min(at, WIDTH - (text.length * LETTER_WIDTH) / 2);
  const frame = [
    ...y.ticks.flatMap(([value, text]) => [
      svg("path", { class: "grid", d: `M${left},${up(value)}H${right}` }),
      label(left - 5, up(value) + 3, "end", text, { class: "y-tick" }),
    ]),
    ...x.ticks.filter((_, n) => n % every === 0).flatMap(([value, text]) => [
      svg("path", { class: "edge", d: `M${across(value)},${BOTTOM}v4` }),
      label(inside(across(value), text), BOTTOM + 15, "middle", text, { class: "x-tick" }),
    ]),
    label((left + right) / 2, HEIGHT - 4, "middle", clip(x.title, 34), { class: "x-title" }),
    y.title && label(-(top + BOTTOM) / 2, 10, "middle", clip(y.title, 25), { class: "y-title", transform: "rotate(-90)" }),
  ];
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": caption }, frame, draw(across, up));
  const notes = html("p", { class: "legend" }, legend.filter(Boolean).map((entry) => html("span", {}, entry)));
  return html("figure", {}, html("figcaption", {}, caption), picture, notes);
}

const keyEntry = (tone, meaning, symbol = SYMBOLS[tone]) => [html("b", { class: tone }, symbol), ` ${meaning}`];
const keyOf = (key, tones) =>
  Object.entries(key).filter(([tone]) => tones.includes(tone)).map(([tone, meaning]) => keyEntry(tone, meaning));

// An upright bar between two pixel columns. It is never too small to see.
function bar(from, to, top, tone, title) {
  const gap = to - from > 5 ? 1 : 0, y = Math.min(top, BOTTOM - 1);
  return svg("rect", { class: tone, x: from + gap, y, width: Math.max(to - from - 2 * gap, 1), height: BOTTOM - y }, tip(title));
}
