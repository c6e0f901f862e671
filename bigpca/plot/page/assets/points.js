// Pictures of rows: on two components, on three, by t-SNE, with loadings as arrows, and against the control limits.

const MOST_SVG_POINTS = 2000;
const MOST_AVOIDED = 600; // points that names try not to cover
const MARKERS_3D = ["circle", "square", "diamond", "cross", "x"]; // Plotly draws no others in 3-D
const namedRows = rows.allNamed ? everyRow : [];
const hoverTexts = [];

function hoverText(row) {
  const wrapped = (line) => (line.match(/.{1,38}/gu) ?? []).map(escaped).join("<br>");
  const [name, ...others] = [...describe(row), ...judge(row)].map(wrapped);
  return `<b>${name}</b><br>${others.join("<br>")}`;
}

/** One trace of `chosen` rows. Each of `axes` is `{name, values}`, with a value for every row. */
function rowTrace(type, chosen, axes, marker) {
  const trace = { type, mode: "markers", marker, customdata: chosen };
  axes.forEach(({ values }, at) => (trace["xyz"[at]] = chosen.map((row) => values[row])));
  trace.hovertext = chosen.map((row) => (hoverTexts[row] ??= hoverText(row)));
  const places = axes.map(({ name }, at) => (name ? `<br>${name}: %{${"xyz"[at]}:.4~g}` : ""));
  return { ...trace, hovertemplate: `%{hovertext}${places.join("")}<extra></extra>` };
}

/** Traces of those of `among` whose class is on show: common classes, then rare ones, then the outliers' rings. */
function rowTraces(among, axes, { faint = null, webgl = hasWebGL && among.length > MOST_SVG_POINTS } = {}) {
  const [shown, is3d] = [among.filter(isShown), axes.length === 3];
  const type = is3d ? "scatter3d" : webgl ? "scattergl" : "scatter";
  const size = Math.min(8, Math.max(3, 42 / shown.length ** 0.275)) * (is3d ? 0.45 : 1);
  const styleOf = (row) => data.key.styles[rows.codes[row]];
  const symbolOf = (row) => (!is3d || MARKERS_3D.includes(styleOf(row).marker) ? styleOf(row).marker : "circle");
  const dots = (chosen, more) => {
    const looks = { color: chosen.map((row) => styleOf(row).color), symbol: chosen.map(symbolOf) };
    return rowTrace(type, chosen, axes, { ...looks, size, opacity: 0.9, line: { width: 0 }, ...more });
  };
  const standsOut = (row) => (faint ? !faint(row) : styleOf(row).rare);
  const inView = new Set(shown);
  const ring = {
    symbol: "circle-open",
    size: is3d ? 6 : 14,
    color: theme("ink"),
    line: { color: theme("ink"), width: 1 },
  };
  return [
    dots(
      shown.filter((row) => !standsOut(row)),
      faint && { opacity: 0.1 },
    ),
    dots(shown.filter(standsOut), faint ? { size: 5 } : { size: is3d ? 5 : 9, opacity: 1, line: ring.line }),
    rowTrace(
      type,
      outlying.filter((row) => inView.has(row)),
      axes,
      ring,
    ),
  ];
}

const chosenStyle = () => ({
  bgcolor: theme("note"),
  bordercolor: theme("ink"),
  borderpad: 1,
  arrowhead: 2,
  arrowwidth: 1.5,
  arrowcolor: theme("ink"),
});
const shortName = (row) => rows.shortNames[row] || [...rowName(row)].slice(0, 30).join("");

/** The names of those of the `wanted` rows that are on show. The chosen row's comes first, and is boxed. */
function rowNames(among, [x, y], wanted = [...outlying, ...namedRows]) {
  const inView = new Set(among.filter(isShown));
  const named = new Set([state.row, ...(state.named ? wanted : [])]);
  return [...named]
    .filter((row) => inView.has(row))
    .map((row) => ({
      x: x.values[row],
      y: y.values[row],
      text: shortName(row),
      style: row === state.row && chosenStyle(),
    }));
}

function padded([low, high]) {
  const pad = 0.07 * (high - low || Math.abs(high) || 1);
  return [low - pad, high + pad];
}

/**
 * A flat picture of rows. `plan()` gives its `caption`, two `axes`, `traces`, and `names()`, which are placed again after a
 * zoom. It may add `arrows`, `shapes`, and for each axis a value that must be in view.
 */
function flatPicture(figure, plan) {
  const element = figure.querySelector(".plot");
  let current;
  const annotate = () => {
    const [[x, y], arrows] = [current.axes, current.arrows ?? []];
    const step = Math.ceil(everyRow.length / MOST_AVOIDED);
    const dots = everyRow
      .filter((row) => row % step === 0 && isShown(row))
      .map((row) => ({ x: x.values[row], y: y.values[row] }));
    const shafts = arrows.flatMap((tip) => range(20).map((at) => ({ x: (tip.x * at) / 20, y: (tip.y * at) / 20 })));
    const names = placeNames(current.names(), [...dots, ...shafts], element.layout);
    Plotly.relayout(element, { annotations: [...arrows, ...names] });
  };
  const layOut = (width) => {
    current = plan();
    const [xaxis, yaxis] = current.axes.map(({ title, values, including = [], ...rest }) =>
      axis(title, { range: padded(extent([...extent(values), ...including])), automargin: false, ...rest.style }),
    );
    figure.querySelector("figcaption").textContent = current.caption;
    const label = `The rows, with ${current.axes[0].title} across and ${current.axes[1].title} up.`;
    const height = Math.min(540, Math.max(400, Math.round(0.62 * width)));
    return { label, traces: current.traces, layout: { height, xaxis, yaxis, shapes: current.shapes ?? [] } };
  };
  picture(element, layOut, annotate);
  element.on("plotly_relayout", (change) => Object.keys(change).some((name) => name.includes("axis")) && annotate());
  markers.push(annotate);
  choosesRows(element);
}

const scoreAxis = (at) => {
  const component = state.components[at];
  return { name: pc(component), title: data.components[component], values: rows.scores[component] };
};

/** The density of all the rows, which is known for PC1 and PC2 alone. */
function densityTrace() {
  const [x, y] = state.components;
  if (!data.density || state.classes.size || x + y !== 1) return null;
  const {
    extent: [left, right, bottom, top],
    shape: [height, width],
    counts,
  } = data.density;
  const [dx, dy] = [(right - left) / width, (top - bottom) / height];
  const [x0, y0, grey] = [left + dx / 2, bottom + dy / 2, data.key.plain ? "" : "-grey"];
  return {
    type: "heatmap",
    z: reshaped(counts.map(Math.log10), height),
    ...(x ? { transpose: true, x0: y0, dx: dy, y0: x0, dy: dx } : { x0, dx, y0, dy }),
    colorscale: [
      [0, theme(`sparse${grey}`)],
      [1, theme(`dense${grey}`)],
    ],
    showscale: false,
    hoverinfo: "skip",
  };
}

function planePlan() {
  const [axes, density, remote] = [[0, 1].map(scoreAxis), densityTrace(), new Set(rows.remote)];
  const faint = density && data.key.plain ? (row) => !remote.has(row) : null;
  const most = density && whole(extent(data.density.counts)[1]);
  const behind = density && ` The shading is the density of all the rows, from 1 to ${most} in a cell on a log scale.`;
  const traces = [...(density ? [density] : []), ...rowTraces(everyRow, axes, { faint })];
  return { caption: `${rows.caption}.${behind ?? ""}`, axes, traces, names: () => rowNames(everyRow, axes) };
}

function biplotPlan() {
  const { axes, traces } = planePlan();
  const [xs, ys] = [0, 1].map((at) => data.largest.values[state.components[at]]);
  const length = (at) => Math.hypot(xs[at], ys[at]);
  const features = range(xs.length)
    .sort((a, b) => length(b) - length(a))
    .slice(0, data.largest.arrows);
  const [width, height] = axes.map(({ values }) => Math.max(...extent(values).map(Math.abs)) || 1);
  const stretch =
    0.8 / (Math.max(...features.flatMap((at) => [Math.abs(xs[at]) / width, Math.abs(ys[at]) / height])) || 1);
  const style = { font: { size: NAME_SIZE, color: theme("accent") }, bgcolor: `${theme("paper")}e0` };
  const tips = features.map((at) => ({
    x: stretch * xs[at],
    y: stretch * ys[at],
    text: data.largest.names[at],
    style,
  }));
  axes.forEach((each, at) => (each.including = [0, ...tips.map((tip) => 1.1 * tip["xy"[at]])]));
  const arrow = {
    text: "",
    ax: 0,
    ay: 0,
    axref: "x",
    ayref: "y",
    arrowhead: 2,
    arrowwidth: 1.3,
    arrowcolor: theme("accent"),
  };
  return {
    caption: "The same rows, with arrows for the largest loadings, all stretched alike.",
    axes,
    traces,
    arrows: tips.map(({ x, y }) => ({ x, y, ...arrow })),
    names: () => [...tips, ...rowNames(everyRow, axes, namedRows)],
  };
}

function tsnePlan() {
  const axes = data.tsne.places.map((places, at) => {
    const values = new Float64Array(everyRow.length).fill(NaN);
    data.tsne.rows.forEach((row, place) => (values[row] = places[place]));
    return { title: `t-SNE ${at + 1}`, values, style: { showticklabels: false, showgrid: false, zeroline: false } };
  });
  const among = data.tsne.rows;
  return { caption: `${data.tsne.caption}.`, axes, traces: rowTraces(among, axes), names: () => rowNames(among, axes) };
}

/** Q against T², or where the components leave no Q, T² against the row's number. */
function limitsPlan() {
  const [t2, q] = data.outliers.map(({ name, values, limit }) => {
    const title = limit === null ? name : `${name} (limit ${rounded(limit)}, dashed)`;
    return { title, values, limit, including: [0, limit ?? 0] };
  });
  const axes = q ? [t2, q] : [{ title: "row", values: rows.numbers, limit: null }, t2];
  const shapes = axes.flatMap(({ limit }, at) => (limit === null ? [] : [upright, level][at](limit)));
  return {
    caption: `${rows.caption}.`,
    axes,
    shapes,
    traces: rowTraces(everyRow, axes),
    names: () => rowNames(everyRow, axes, outlying),
  };
}
