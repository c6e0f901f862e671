// A component on its grid: as a curve, a map or an image.

const DIVERGING = ["#053061", "#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b", "#67001f"];

/** The map's height over its width. */
function mapProportion() {
  const { shape, axes, aspect } = data.maps;
  if (!aspect) return 0.55;
  const length = (at) =>
    (axes.length && shape[at] > 1 ? Math.abs(axes[at].places.at(-1) - axes[at].places[0]) / (shape[at] - 1) : 1) *
    shape[at];
  return (aspect * length(0)) / length(1);
}

function mapPlan(component, width) {
  const { shape, axes, aspect, quantity, blank } = data.maps;
  const [values, limit] = [data.maps.values[component], data.maps.limits[component]];
  const label = `${pc(component)}: ${quantity}.`;
  if (shape.length === 1) {
    const curve = { x: axes[0].places, y: values, mode: "lines", line: { color: BLUE, width: 1.5 }, hoverinfo: "x+y" };
    return { label, traces: [curve], layout: { height: 260, xaxis: axis(axes[0].name), yaxis: axis("loading") } };
  }
  const [y, x] = axes;
  const z = reshaped(values, shape[0]);
  const colorscale = DIVERGING.map((color, at) => [at / (DIVERGING.length - 1), color]);
  const heatmap = {
    type: "heatmap",
    z,
    x: x?.places,
    y: y?.places,
    colorscale,
    zmin: -limit,
    zmax: limit,
    showscale: false,
  };
  const hover = { hoverongaps: false, hovertemplate: "%{z:.4~g} at %{x}, %{y}<extra></extra>" };
  const image = () => ({
    type: "image",
    z: z.map((line) => reshaped(line, shape[1])),
    zmax: [1, 1, 1, 1],
    hoverinfo: "x+y",
  });
  const bare = { showgrid: false, zeroline: false, constrain: "domain", visible: axes.length > 0 };
  const margin = axes.length ? { ...MARGIN } : { l: 0, r: 0, t: MARGIN.t, b: 8 };
  const height = Math.min(360, Math.max(30, (width - margin.l - margin.r) * mapProportion()));
  const ticks = height < 100 && y ? { tickvals: extent(y.places), tickformat: ".3~g" } : { nticks: 6 };
  const proportions = aspect && { scaleanchor: "x", scaleratio: aspect };
  return {
    label,
    traces: [shape.length === 3 ? image() : { ...heatmap, ...hover }],
    layout: {
      height: Math.round(height + margin.t + margin.b),
      margin,
      plot_bgcolor: blank,
      xaxis: axis(x?.name ?? "", bare),
      yaxis: axis(y?.name ?? "", { ...bare, ...proportions, ...ticks, autorange: y ? true : "reversed" }),
    },
  };
}
