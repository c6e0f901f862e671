// Names beside points, each where it covers the least.

const NAME_SIZE = 11;
const SIDES = [
  [0, -1],
  [0, 1],
  [1, 0],
  [-1, 0],
  [1, -1],
  [-1, -1],
  [1, 1],
  [-1, 1],
];
const DISTANCES = [7, 20, 36, 56, 80, 110]; // in pixels; all but the first get a line to the point
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${NAME_SIZE}px ${FONT}`;

/** The nearest centre at which a box of this `half` size is within a frame from 0 to twice `middle`. */
const inside = (centre, half, middle) => Math.max(half, Math.min(centre, 2 * middle - half));

function overlap(a, b) {
  const across = Math.min(a.x + a.w, b.x + b.w) - Math.max(a.x - a.w, b.x - b.w);
  const down = Math.min(a.y + a.h, b.y + b.h) - Math.max(a.y - a.h, b.y - b.h);
  return Math.max(0, across) * Math.max(0, down);
}

/**
 * Plotly annotations for those `names` that are in view. Each is `{x, y, text, style}`, and the first has first choice.
 * `others` are more points, which it is better not to cover.
 */
function placeNames(names, others, { width, height, xaxis, yaxis }) {
  const [w, h] = [(width - MARGIN.l - MARGIN.r) / 2, (height - MARGIN.t - MARGIN.b) / 2];
  const frame = { x: w, y: h, w, h };
  const share = (value, [low, high]) => (value - low) / (high - low);
  const boxes = (points, half, weight) =>
    points
      .map((name) => ({
        name,
        x: 2 * w * share(name.x, xaxis.range),
        y: 2 * h * (1 - share(name.y, yaxis.range)),
        w: half,
        h: half,
        weight,
      }))
      .filter((box) => overlap(box, frame) > 0);
  const spots = boxes(names, 4, 4);
  const taken = [...spots, ...boxes(others, 2, 1)];
  return spots.map(({ name, x, y }) => {
    const size = { w: ruler.measureText(name.text).width / 2 + 2, h: 7.5 };
    let best = { cost: Infinity };
    for (const distance of DISTANCES.slice(name.style?.arrowhead ? 1 : 0)) {
      for (const [right, down] of SIDES) {
        const gap = distance / Math.hypot(right, down);
        const box = {
          x: inside(x + right * (size.w + gap), size.w, w),
          y: inside(y + down * (size.h + gap), size.h, h),
          ...size,
        };
        const cost = distance ** 2 / 40 + taken.reduce((sum, other) => sum + other.weight * overlap(box, other), 0);
        if (cost < best.cost) best = { cost, box, distance };
      }
    }
    taken.push({ ...best.box, weight: 2 });
    const [dx, dy] = [best.box.x - x, best.box.y - y];
    const line = { ax: dx, ay: dy, arrowhead: 0, arrowwidth: 0.7, arrowcolor: theme("faint"), standoff: 5 };
    const isNear = best.distance === DISTANCES[0];
    return {
      x: name.x,
      y: name.y,
      text: escaped(name.text),
      font: { size: NAME_SIZE },
      borderpad: 0,
      bgcolor: `${theme("paper")}b0`,
      ...(isNear ? { showarrow: false, xshift: dx, yshift: -dy } : line),
      ...name.style,
    };
  });
}
