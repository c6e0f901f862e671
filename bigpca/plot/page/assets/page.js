// Finding and choosing a row, the menus of components, and the start of it all.

const MOST_FOUND = 12;
const byId = (id) => document.getElementById(id);

/** Name a row in every picture, and tell all that is known of it at the foot of the window. With null, stop. */
function choose(row) {
  if (row === state.row) return;
  state.row = row;
  byId("chosen").replaceChildren();
  if (row !== null) {
    const [name, ...labels] = describe(row);
    const scores = rows.scores.map((values, component) => `${pc(component)}: ${rounded(values[row])}`);
    const lines = [[...labels, ...judge(row)], scores].map((parts) => make("div", {}, parts.join(" · ")));
    byId("chosen").append(make("button", { onclick: () => choose(null) }, "Close"), make("b", {}, name), ...lines);
    if (!isShown(row)) isolate(null);
  }
  for (const mark of markers) mark();
}

function chooseClicked({ points: [{ customdata: row }] }) {
  // A 3-D scene sends its click from inside its own drawing, which must end before it can be changed.
  if (row !== undefined) setTimeout(choose, 0, row);
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
let searched;

/** The rows that have this number or a label with this text in it. Those that match in full come first. */
function search(query) {
  searched ??= rows.labels.map((labels) => labels.map(folded));
  const number = query.replace(/^row |,/g, "");
  const named = everyRow.filter((row) => searched.some((labels) => labels[row] === query));
  const numbered = everyRow.filter((row) => String(rows.numbers[row]) === number);
  const partly = everyRow.filter((row) => searched.some((labels) => labels[row].includes(query)));
  return [...new Set([...named, ...numbered, ...partly])];
}

function finder(input, results) {
  const status = results.firstChild;
  let found = [];
  input.addEventListener("input", () => {
    const query = folded(input.value);
    found = query ? search(query) : [];
    const among = everyRow.length < rows.total ? ` among the ${whole(everyRow.length)} in this page` : "";
    const listed = found.length > MOST_FOUND ? `, of which these are the first ${MOST_FOUND}` : "";
    status.textContent = query && `Found ${whole(found.length)} row${found.length === 1 ? "" : "s"}${among}${listed}.`;
    while (status.nextSibling) status.nextSibling.remove();
    results.append(
      ...found.slice(0, MOST_FOUND).map((row) => make("button", { onclick: () => choose(row) }, describe(row)[0])),
    );
  });
  input.addEventListener("keydown", (event) => event.key === "Enter" && found.length && choose(found[0]));
}

document.querySelectorAll("select.axis").forEach((menu, at) => {
  menu.append(...rows.scores.map((_, component) => make("option", { value: component }, data.components[component])));
  menu.value = state.components[at];
  menu.addEventListener("change", () => {
    state.components[at] = +menu.value;
    redraw(at < 2 ? ":is(#plane, #biplot, #space) .plot" : "#space .plot");
  });
});
byId("named").addEventListener("change", (event) => {
  state.named = event.target.checked;
  for (const mark of markers) mark();
});
addEventListener("keydown", (event) => event.key === "Escape" && choose(null));
finder(byId("find"), byId("found"));

varianceTable(byId("variances"));
loadingsTable(byId("loadings"));
data.outliers.forEach((statistic, at) => outlierTable(byId(["t2", "q"][at]), statistic));
document.querySelectorAll(".key").forEach(fillKey);
picture(byId("scree").firstChild, screePlan);
for (const [id, plan] of Object.entries({ plane: planePlan, tsne: tsnePlan, biplot: biplotPlan, limits: limitsPlan })) {
  if (byId(id)) flatPicture(byId(id), plan);
}
componentCards(byId("components"));
if (byId("space")) spacePicture(byId("space"));
document.body.dataset.ready = "";
