const data = JSON.parse(document.getElementById("cloud-data").textContent);
const canvas = document.querySelector("#cloud canvas");
const tooltip = document.querySelector("#cloud [role=tooltip]");
const pen = canvas.getContext("2d");
const outlines = data.styles.map((style) => new Path2D(style.outline));
const size = Math.min(9, Math.max(3, 46 / data.points.length ** 0.275));

// Each point in a box from -1 to 1.
const ranges = [0, 1, 2].map((axis) => {
  const scores = data.points.map((point) => point[axis]);
  return [Math.min(...scores), Math.max(...scores)];
});
const boxed = data.points.map((point) =>
  ranges.map(([low, high], axis) => (2 * point[axis] - low - high) / (high - low || 1)),
);

let [yaw, pitch] = [-0.5, 0.4];
let placed = []; // on the canvas, from the back to the front
let drawing = false;

function project([x, y, z], width, height) {
  const across = x * Math.cos(yaw) - y * Math.sin(yaw);
  const away = x * Math.sin(yaw) + y * Math.cos(yaw);
  const up = z * Math.cos(pitch) + away * Math.sin(pitch);
  const depth = away * Math.cos(pitch) - z * Math.sin(pitch);
  return { x: width / 2 + across * height * 0.27, y: height / 2 - up * height * 0.27, depth };
}

// The twelve edges, and each axis's name beside the one of its four that is lowest or furthest left.
function drawBox(at, width, height) {
  pen.font = "14px system-ui, sans-serif";
  [pen.strokeStyle, pen.fillStyle, pen.textAlign, pen.textBaseline] = ["#ccc", "#222", "center", "middle"];
  data.axes.forEach((name, axis) => {
    const middles = [[-1, -1], [-1, 1], [1, -1], [1, 1]].map((others) => {
      const [from, middle, to] = [-1, 0, 1].map((along) => at(others.toSpliced(axis, 0, along)));
      pen.stroke(new Path2D(`M${from.x} ${from.y}L${to.x} ${to.y}`));
      return middle;
    });
    const { x, y } = middles.sort((a, b) => (axis === 2 ? a.x - b.x : b.y - a.y))[0];
    const half = pen.measureText(name).width / 2;
    const [dx, dy] = [x - width / 2, y - height / 2];
    const out = Math.hypot(dx, dy) || 1;
    const left = axis === 2 ? x - half - 8 : x + (dx / out) * (half + 8);
    pen.fillText(name, Math.min(Math.max(left, half), width - half), Math.min(y + (axis === 2 ? 0 : 18), height - 9));
  });
}

function draw() {
  const { clientWidth: width, clientHeight: height } = canvas;
  const ratio = devicePixelRatio;
  const at = (point) => project(point, width, height);
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  pen.scale(ratio, ratio);
  drawBox(at, width, height);
  placed = boxed.map((point, index) => ({ ...at(point), index })).sort((a, b) => b.depth - a.depth);
  for (const { x, y, index } of placed) {
    pen.setTransform(size * ratio, 0, 0, size * ratio, x * ratio, y * ratio);
    pen.fillStyle = data.styles[data.codes[index]].color;
    pen.fill(outlines[data.codes[index]]);
  }
  drawing = false;
}

function turn(right, down) {
  yaw += right;
  pitch = Math.min(Math.max(pitch + down, -Math.PI / 2), Math.PI / 2);
  tooltip.hidden = true;
  if (!drawing) requestAnimationFrame(draw);
  drawing = true;
}

function describeNearest(x, y) {
  const distance = (point) => Math.hypot(point.x - x, point.y - y);
  const nearest = placed.reduce((best, point) => (distance(point) <= distance(best) ? point : best), placed[0]);
  tooltip.hidden = !nearest || distance(nearest) > 12;
  if (tooltip.hidden) return;
  tooltip.textContent = [
    `row ${data.rows[nearest.index].toLocaleString("en")}`,
    ...data.columns.map((name, column) => `${name}: ${data.labels[nearest.index][column]}`),
    ...data.points[nearest.index].map((score, axis) => `pca${axis}: ${score}`),
  ].join("\n");
  tooltip.style.left = `${Math.max(0, x > canvas.clientWidth / 2 ? x - tooltip.offsetWidth - 14 : x + 14)}px`;
  tooltip.style.top = `${y + 14}px`;
}

canvas.addEventListener("pointerdown", (event) => {
  canvas.setPointerCapture(event.pointerId);
  describeNearest(event.offsetX, event.offsetY);
});
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) turn(event.movementX / 150, event.movementY / 150);
  else describeNearest(event.offsetX, event.offsetY);
});
canvas.addEventListener("mouseleave", () => (tooltip.hidden = true));
canvas.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
  if (!step) return;
  event.preventDefault();
  turn(...step);
});
new ResizeObserver(draw).observe(canvas);
