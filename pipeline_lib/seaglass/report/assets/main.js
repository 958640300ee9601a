// Connects the choice of output and subject to the figures, the circle plot and the sheet.

const PAPER_WIDTH = 760;
const data = JSON.parse(byId("data").textContent);
const [{ ids, short }, outputs, tables] = await Promise.all([
  unpackJson(data.subjects),
  Promise.all(data.outputs.map(async (view) => ({ ...view, points: await unpackJson(view.points) }))),
  unpackEach(data.tables, unpackTable),
]);
const sheetOf = (subject) => byId("output").selectedIndex * ids.length + subject;
const plot = new CirclePlot(ids, short, (subject) => open(ids[subject]));
const framed = self !== top; // A sandboxed frame, as in MLflow, may not print and has no address.
let view, sheet, shownId;

function drawSheet(width = byId("sheet-body").clientWidth) {
  byId("sheet-body").replaceChildren(sheet ? sheet.draw(width) : absentSheet(data.run, shownId));
}

async function showSubject(id) {
  const subject = (plot.chosen = ids.indexOf((shownId = id)));
  const number = sheetOf(subject);
  byId("sheet").ariaBusy = true;
  const forces = subject >= 0 && number in data.forces && (await unpackJson(data.forces[number]));
  if (id !== shownId || number !== sheetOf(subject)) return; // Another was chosen meanwhile.
  const rows = Object.fromEntries(Object.entries(tables).map(([name, rowsOf]) => [name, rowsOf(number)]));
  sheet = subject >= 0 && new SubjectSheet(data.run, id, view, { ...rows, final: rows.final[0] }, forces || null);
  drawSheet();
  plot.draw();
  byId("sheet").ariaBusy = false;
}

// The address keeps the choice, so that a reload or a link returns to it.
function remember() {
  if (!framed) history.replaceState(null, "", `#${new URLSearchParams({ subject: shownId, output: view.name })}`);
}

async function open(id) {
  await showSubject(id);
  remember();
  byId("sheet").scrollIntoView();
}

function showOutput() {
  view = outputs[byId("output").selectedIndex];
  drawCohort(view);
  const finals = ids.map((_, subject) => tables.final(sheetOf(subject))[0]);
  plot.show(view, finals, (subject) => tables.path(sheetOf(subject)));
  return showSubject(shownId ?? ids[plot.order[0]]);
}

async function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  byId("output").selectedIndex = Math.max(outputs.findIndex(({ name }) => name === wanted.get("output")), 0);
  shownId = wanted.get("subject");
  await showOutput();
  if (wanted.has("subject")) byId("sheet").scrollIntoView();
}

function step(by) {
  const place = plot.order.indexOf(plot.chosen);
  const next = plot.order[place < 0 ? 0 : place + by];
  if (next !== undefined) open(ids[next]);
}

// Enter opens the id as typed, and never a near match: those are for the arrow keys.
byId("search").onkeydown = (event) => {
  const typed = event.target.value.trim();
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move) step(move);
  else if (event.key === "Enter" && typed) open(typed);
  else return;
  event.preventDefault();
};
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("output").append(...outputs.map(({ name }) => new Option(name)));
byId("output").onchange = () => showOutput().then(remember);
byId("print").onclick = () => print();
byId("print").style.visibility = framed ? "hidden" : "";
for (const button of document.querySelectorAll("[data-goes-to]")) {
  button.onclick = () => byId(button.dataset.goesTo).scrollIntoView();
}
window.onhashchange = followAddress;
window.onbeforeprint = () => drawSheet(PAPER_WIDTH);
window.onafterprint = window.onresize = () => {
  drawRanking(view);
  drawSheet();
  plot.draw();
};
await followAddress();
