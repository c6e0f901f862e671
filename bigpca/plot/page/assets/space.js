// The rows on three components.

function spacePicture(figure) {
  const [element, caption] = [figure.querySelector(".plot"), figure.querySelector("figcaption")];
  if (!hasWebGL)
    return figure.replaceChildren(make("figcaption", {}, "The 3-D picture needs WebGL, which this browser lacks."));
  caption.append(
    `${rows.caption3d}, on three components. `,
    make("span", { className: "on-screen" }, "Drag or use the arrow keys to turn the box."),
  );
  const annotations = () => {
    const [x, y, z] = [0, 1, 2].map((at) => scoreAxis(at).values);
    const named = [
      ...new Set([state.row, ...(state.named ? data.outliers.flatMap((statistic) => statistic.rows.slice(0, 2)) : [])]),
    ];
    return named
      .filter((row) => row !== null && isShown(row))
      .map((row, at) => ({
        x: x[row],
        y: y[row],
        z: z[row],
        text: escaped(shortName(row)),
        font: { size: NAME_SIZE },
        ax: 0,
        ay: -20 - 16 * at,
        bgcolor: `${theme("paper")}b0`,
        arrowwidth: 0.7,
        arrowhead: 0,
        arrowcolor: theme("faint"),
        ...(row === state.row && chosenStyle()),
      }));
  };
  let eye = { x: 1.55, y: -1.55, z: 0.8 };
  const layOut = (width) => {
    const axes = [0, 1, 2].map(scoreAxis);
    const camera = { eye, center: { x: 0, y: 0, z: -0.15 } };
    const scene = { aspectmode: "cube", camera, annotations: annotations(), ...(isTouch && { dragmode: false }) };
    axes.forEach(({ title, values }, at) => {
      scene[`${"xyz"[at]}axis`] = axis(title, {
        range: padded(extent(values)),
        nticks: 5,
        showspikes: false,
        tickfont: { size: 10 },
      });
    });
    const layout = { height: Math.max(290, Math.round(0.55 * width)), margin: { l: 0, r: 0, t: 0, b: 0 }, scene };
    return {
      label: `The rows on ${axes.map(({ name }) => name).join(", ")}.`,
      traces: rowTraces(rows.in3d, axes),
      layout,
    };
  };
  picture(element, layOut, { events: { plotly_click: chooseClicked } });
  element.tabIndex = 0;
  element.addEventListener("keydown", (event) => {
    const [turn, tilt] =
      { ArrowLeft: [0.2, 0], ArrowRight: [-0.2, 0], ArrowUp: [0, -0.3], ArrowDown: [0, 0.3] }[event.key] ?? [];
    if (turn === undefined) return;
    event.preventDefault();
    const { x, y, z } = element.layout.scene.camera.eye;
    eye = { x: x * Math.cos(turn) - y * Math.sin(turn), y: x * Math.sin(turn) + y * Math.cos(turn), z: z + tilt };
    Plotly.relayout(element, { "scene.camera.eye": eye });
  });
  markers.push(() => Plotly.relayout(element, { "scene.annotations": annotations() }));
}
