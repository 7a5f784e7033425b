// One function for each type of figure that figures.py describes.

const STRIP = 18; // above a plot, for what no axis can hold

function valuePlots(data) {
  const { engine, reference, moduli } = data;
  if (moduli) return [scatter(data, "Difference", `|${reference}|`, `|${engine} − ${reference}|`, 0)];
  return [
    scatter(data, `${engine} against ${reference}`, reference, engine, 1),
    scatter(data, "Difference", reference, `${engine} − ${reference}`, 0),
  ];
}

// With slope 1 a point's height is the engine's value; with 0, the difference.
function scatter(data, caption, xTitle, yTitle, slope) {
  const { points, nonFinite, allowed, whole, inside, key, elements, engine, reference } = data;
  const placeable = nonFinite.map(([trusted]) => trusted).filter(Number.isFinite);
  const x = linear(xTitle, [...[...points, ...allowed].map(([trusted]) => trusted), ...placeable], whole);
  const banded = allowed.length > 0, corners = banded ? allowed : [[x.low, 0], [x.high, 0]];
  const edge = (sign) => corners.map(([trusted, error]) => [trusted, slope * trusted + sign * error]);
  const outline = [...edge(1), ...edge(-1).reverse()];
  const heights = points.map(([trusted, , difference]) => slope * trusted + difference);
  const y = linear(yTitle, [...heights, ...outline.map(([, height]) => height)], whole);
  const shown = points.length + nonFinite.length;
  const legend = [
    ...keyOf(key, ["bad", "good"]),
    banded && keyEntry("good", "allowed", "░"),
    shown < elements && `${shown} of ${counted(elements)} elements, with the worst`,
  ];
  const top = nonFinite.length ? TOP + STRIP : TOP, right = placeable.length < nonFinite.length ? RIGHT - STRIP : RIGHT;
  return chart({ caption, x, y, legend, top, right }, (across, up) => {
    const corner = ([trusted, height]) => [across(trusted), up(height)];
    const marks = points.map(([trusted, got, difference, outside], n) => {
      const [cx, cy] = corner([trusted, heights[n]]);
      const title = `${reference} ${number(trusted)}, ${engine} ${number(got)}, off by ${number(difference)}`;
      return outside ? cross(cx, cy, title) : svg("circle", { class: inside, cx, cy, r: 1.7 }, tip(title));
    });
    const strays = nonFinite.map(([trusted, got]) =>
      cross(Number.isFinite(trusted) ? across(trusted) : RIGHT, TOP + 6, `${reference} ${trusted}, ${engine} ${got}`));
    return [
      svg("polygon", { class: banded ? "band" : "grid", points: outline.map(corner).join(" ") }),
      ...marks.filter((mark) => mark.tagName === "circle"),
      ...marks.filter((mark) => mark.tagName !== "circle"),
      ...strays,
      strays.length && label(across(x.low), TOP - 1, "start", "NaN or infinite:"),
    ];
  });
}

// The equal elements stand left of the powers of ten, and those that are not finite right of them.
function histogram({ bins, equal, nonFinite }) {
  const powers = bins.length ? bins.flatMap(([power]) => [power, power + 1]) : [0, 0];
  const low = least(powers), high = most(powers), side = Math.max(1, (high - low) / 5);
  const x = linear("absolute error", [low - 1.7 * side, high + (nonFinite ? 1.7 * side : 0)]);
  const decades = bins.length ? linear("", [low, high], true).ticks : [];
  x.ticks = decades.map(([power]) => [power, `1e${power}`]);
  const y = linear("elements", [0, equal, nonFinite, ...bins.map(([, count]) => count)], true);
  const legend = [keyEntry("good", `${counted(equal)} equal`, "■"), nonFinite && keyEntry("bad", `${counted(nonFinite)} NaN or infinite`, "■")];
  return chart({ caption: "Elements by error", x, y, legend }, (across, up) => [
    equal && bar(across(x.low), across(x.low + side), up(equal), "good", `${counted(equal)} equal`),
    ...bins.map(([power, count]) =>
      bar(across(power), across(power + 1), up(count), "plain", `${counted(count)} from 1e${power} to 1e${power + 1}`)),
    nonFinite && bar(across(x.high - side), across(x.high), up(nonFinite), "bad", `${counted(nonFinite)} NaN or infinite`),
  ]);
}

function errorMap({ rows, extent: [height, width], axes, overlaid, nonFinite }) {
  // The first and last index that a block covers.
  const span = (n, blocks, size) => [Math.ceil((n * size) / blocks), Math.ceil(((n + 1) * size) / blocks) - 1];
  const columnsOf = (c) => span(c, rows[0].length, width), rowsOf = (r) => span(r, rows.length, height);
  const named = ([first, last]) => (first === last ? first : `${first}–${last}`);
  const place = (r, c) => `[${height > 1 ? `${named(rowsOf(r))}, ` : ""}${named(columnsOf(c))}]`;
  const middle = ([first, last]) => (first + last) / 2;
  const peak = most(rows.flat()), x = linear(axes.at(-1), [-0.5, width - 0.5], true);
  const legend = [nonFinite.length && keyEntry("bad", "NaN or infinite"), overlaid && "the largest over the other axes"];
  const crosses = (across, level) => nonFinite.map(([r, c]) =>
    cross(across(middle(columnsOf(c))), level(r), `${place(r, c)}: NaN or infinite`));
  if (height === 1) {
    const y = linear("absolute error", [0, peak || 1]), top = nonFinite.length ? TOP + STRIP : TOP;
    return chart({ caption: "Largest error along the output", x, y, legend, top }, (across, up) => [
      ...rows[0].map((error, c) => {
        const [first, last] = columnsOf(c);
        return error && bar(across(first - 0.5), across(last + 0.5), up(error), "plain", `${place(0, c)}: ${number(error)}`);
      }),
      ...crosses(across, () => TOP + 6),
    ]);
  }
  const downwards = linear(axes[0], [-0.5, height - 0.5], true);
  const y = { ...downwards, share: (row) => 1 - downwards.share(row) };
  const opacity = (share) => (share ? 0.08 + 0.92 * share : 0);
  const scale = [0.25, 0.5, 0.75, 1].map((share) => html("b", { style: `color: var(--ink); opacity: ${opacity(share)}` }, "█"));
  legend.unshift(html("span", { class: "scale" }, "absolute error: 0 ", scale, ` ${number(peak)}`));
  return chart({ caption: "Where the errors lie", x, y, legend }, (across, down) => [
    svg("rect", { x: across(-0.5), y: TOP, width: RIGHT - across(-0.5), height: BOTTOM - TOP, fill: "var(--paper)", stroke: "var(--rule)" }),
    ...rows.flatMap((row, r) => row.map((error, c) => {
      const [left, right] = columnsOf(c), [upper, lower] = rowsOf(r);
      const box = { x: across(left - 0.5), y: down(upper - 0.5), "shape-rendering": "crispEdges" };
      const size = { width: across(right + 0.5) - box.x, height: down(lower + 0.5) - box.y };
      return error && svg("rect", { ...box, ...size, "fill-opacity": opacity(error / peak) }, tip(`${place(r, c)}: ${number(error)}`));
    })),
    ...crosses(across, (r) => down(middle(rowsOf(r)))),
  ]);
}

// In both of these each bar is [value, tone, name], and a value of null was not measured.
const barTitle = ([value, tone, name], key) => `${name}: ${value === null ? "no figure" : number(value)}, ${key[tone]}`;

function series({ caption, x: xTitle, y: yTitle, bars, key, limit }) {
  const x = linear(xTitle, [-0.5, bars.length - 0.5], true);
  const y = logarithmic(yTitle, [...bars.map(([value]) => value), limit?.[0]]);
  const tones = bars.filter(([value, tone]) => value !== null || tone === "bad").map(([, tone]) => tone);
  const legend = [...keyOf(key, tones), limit && keyEntry("plain", `${limit[1]}: ${number(limit[0])}`, "╌")];
  return chart({ caption, x, y, legend, top: TOP + 8 }, (across, up) => [
    ...bars.map(([value, tone], n) =>
      value !== null && bar(across(n - 0.5), across(n + 0.5), up(value), tone, barTitle(bars[n], key))),
    ...bars.map(([value, tone], n) => tone === "bad" && cross(across(n), TOP, barTitle(bars[n], key))),
    limit && svg("path", { class: "limit", d: `M${across(x.low)},${up(limit[0])}H${RIGHT}` }),
  ]);
}

function ranking({ caption, x: xTitle, bars, key }) {
  const x = logarithmic(xTitle, bars.map(([value]) => value));
  const y = { share: (n) => 1 - (n + 0.5) / bars.length, ticks: bars.map(([, , name], n) => [n, clip(name, 17)]) };
  return chart({ caption, x, y, legend: keyOf(key, bars.map(([, tone]) => tone)) }, (across, down) =>
    bars.flatMap(([value, tone], n) => {
      const title = barTitle(bars[n], key), width = Math.max(across(value) - across(0), 1);
      return [
        svg("rect", { class: tone, x: across(0), y: down(n) - 5, width, height: 10 }, tip(title)),
        tone === "bad" && cross(across(value) + 7, down(n), title),
      ];
    }));
}

function graph({ nodes, size, role }) {
  const width = 190, height = 34, layers = [], places = [];
  for (const node of nodes) {
    const layer = Math.max(-1, ...node.after.map((n) => places[n]?.layer ?? -1)) + 1;
    const column = layers[layer] ?? 0;
    layers[layer] = column + 1;
    places.push({ layer, x: 4 + column * (width + 14), y: 4 + layer * (height + 20) });
  }
  const edges = nodes.flatMap((node, n) => node.after.map((source) => {
    const from = places[source], to = places[n];
    const [x0, y0, x1, y1] = [from.x + width / 2, from.y + height, to.x + width / 2, to.y];
    const bow = to.layer - from.layer > 1 ? width * 0.8 : 0; // round the nodes between
    return svg("path", { class: "edge", d: `M${x0},${y0}C${x0 + bow},${y0 + 14} ${x1 + bow},${y1 - 14} ${x1},${y1}` });
  }));
  const boxes = nodes.map(({ name, op, marked }, n) =>
    svg("g", { class: marked ? "node marked" : "node", transform: `translate(${places[n].x},${places[n].y})` },
      tip(name),
      svg("rect", { width, height, rx: 4 }),
      svg("text", { x: width / 2, y: 14 }, marked ? `${op}: ${role}` : op),
      svg("text", { x: width / 2, y: 28 }, clip(name, 28))));
  const extent = { width: most(layers) * (width + 14) + 30, height: layers.length * (height + 20) - 10 };
  const part = size > nodes.length ? ` (${nodes.length} of its ${size} nodes)` : "";
  const caption = `The reduced graph, from the top down${part}`;
  // It shrinks a little before it scrolls.
  const fit = { viewBox: `0 0 ${extent.width} ${extent.height}`, style: `width: clamp(${0.75 * extent.width}px, 100%, ${extent.width}px)` };
  const picture = svg("svg", { ...fit, role: "group", "aria-label": caption }, edges, boxes);
  const wide = extent.width > WIDTH ? { class: "wide" } : {};
  return html("figure", wide, html("figcaption", {}, caption), html("div", { class: "graph" }, picture));
}

const FIGURES = { values: valuePlots, histogram, errorMap, series, ranking, graph };

// `sections` is null where the page had no room for them.
function plotsOf(sections) {
  const leftOut = "The plots of this case were left out to keep the page small. Rerun it with --html to see them.";
  if (!sections) return [html("p", { class: "quiet" }, leftOut)];
  return sections.map(({ title, note, figures }) =>
    html("section", {},
      html("h2", {}, title),
      note && html("p", {}, note),
      html("div", { class: "figures" }, figures.flatMap((figure) => FIGURES[figure.type](figure)))));
}
