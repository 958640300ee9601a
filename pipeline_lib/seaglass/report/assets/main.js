// Connects the choice of output and subject to the figures, the circle plot and the sheet.

const PAPER_WIDTH = 700;
const { game, subjects, outputs } = JSON.parse(byId("data").textContent);
const plot = new CirclePlot(subjects, (subject) => {
  showSubject(subject);
  byId("sheet").scrollIntoView();
});
let view, sheet;

const drawSheet = () => sheet.draw(byId("sheet-body").clientWidth);

function showSubject(subject) {
  byId("subject").value = plot.chosen = subject;
  sheet = new SubjectSheet(game, subjects[subject], view, subject);
  drawSheet();
  plot.draw();
}

function showOutput(index) {
  view = outputs[index];
  document.querySelectorAll(".cohort").forEach((cohort, i) => (cohort.hidden = i !== index));
  const { final, decimals } = view;
  const held = Object.keys(view.sheets).map(Number).sort((a, b) => final[b] - final[a]);
  byId("subject").replaceChildren(
    ...held.map((s) => new Option(`${subjects[s]} (${fixed(final[s], decimals)})`, s)),
  );
  plot.show(view);
  showSubject(plot.chosen ?? held[0]);
}

byId("output").append(...outputs.map(({ name }) => new Option(name)));
byId("output").onchange = ({ target }) => showOutput(target.selectedIndex);
byId("subject").onchange = ({ target }) => showSubject(Number(target.value));
byId("print").onclick = () => print();
byId("print").style.visibility = self === top ? "" : "hidden"; // A sandboxed frame may not print.
// Not links: a page shown in a sandboxed frame, as in MLflow, has no address to add an anchor to.
for (const button of document.querySelectorAll("[data-goes-to]")) {
  button.onclick = () => byId(button.dataset.goesTo).scrollIntoView();
}
window.onbeforeprint = () => sheet.draw(PAPER_WIDTH);
window.onafterprint = window.onresize = () => {
  drawSheet();
  plot.draw();
};
showOutput(0);
