// One subject's sheet: what drove the prediction, the force along time, and one step.

const caption = (...words) => html("p", { class: "caption" }, words);
const spread = (...parts) => html("div", { class: "spread" }, parts);
const title = (words) => html("h3", {}, words);

// What explains this subject alone, with the run's other settings.
function commandFor(run, id) {
  if (run.call) return ["run ", html("code", {}, `${run.call.slice(0, -1)}, subjects=[${JSON.stringify(id)}])`)];
  if (!run.command) return "explain it alone.";
  const quoted = /^[\w.:-]+$/.test(id) ? id : `'${id.replaceAll("'", "'\\''")}'`;
  return ["run ", html("code", {}, `${run.command} --subjects=${quoted}`)];
}

function absentSheet(run, id) {
  const words = run.complete
    ? caption("The run did not explain this id. Check its spelling.")
    : caption("This page holds a part of the run. For any other id, ", commandFor(run, id));
  return html("div", {}, spread(html("h2", {}, `No sheet for “${id}”`)), words);
}

class SubjectSheet {
  // `rows` holds the subject's rows of each table, and `forces` its step game, if the page has it.
  constructor(run, id, view, rows, forces) {
    Object.assign(this, { run, id, view, rows, forces, position: forces?.final });
  }

  draw(width) {
    const { predicted, decimals } = this.view;
    const { prediction, time } = this.rows.final;
    const heading = html("h2", {}, this.run.forecast ? `Forecast from ${time}` : `Subject ${this.id}`);
    const result = html("span", {}, html("strong", {}, fixed(prediction, decimals)), predicted);
    return html("div", {}, spread(heading, result), this.drivers(), this.alongTime(width));
  }

  drivers() {
    const { final, leading } = this.rows;
    const { decimals } = this.view;
    if (!leading.length && !final.since) return [];
    const [start, end] = [final.prediction - (final.shap || 0), final.prediction];
    const what = this.run.forecast ? "forecast" : `${this.run.chosen ? "" : "final "}prediction, at ${final.time}`;
    const earlier = start - final.time_passing;
    const story = final.since
      ? `It went from ${fixed(earlier, decimals)} to ${fixed(end, decimals)}, a change of ${signed(end - earlier, decimals)}.
         With nothing measured in between it would be ${fixed(start, decimals)}: that part is time passing.`
      : `With every value at its reference it would be ${fixed(start, decimals)}. These effects take it to ${fixed(end, decimals)}.`;
    const chart = featureChart(this.rows, decimals);
    const hasDots = leading.some(({ step, feature }) => step >= 0 && feature);
    const key = caption(
      hasDots && "A dot is a measurement, and its area is its effect. ",
      hasDots && leading.length < final.players && `The ${leading.length} largest can have a dot; the sums count all. `,
      leadingSteps(this.rows, decimals),
    );
    return html(
      "div",
      { id: "drivers" },
      spread(title(final.since ? `What changed from ${final.since} to ${final.time}` : `What drove the ${what}`), roleKey(["raises", "lowers"])),
      caption(story),
      html("div", { class: "beside" }, driverTable(this.rows, this.run, decimals), chart.length !== 0 && html("div", {}, chart, key)),
    );
  }

  alongTime(width) {
    if (!this.forces) return this.predictionLine(width);
    const { timeline, times, final } = this.forces;
    const [detail, heading] = [html("div", { id: "step" }), title("")];
    const slider = html("input", { type: "range", min: 0, max: final, "aria-label": "Step" });
    const [plot, moveCursor] = timeline ? timelinePlot(this.forces, width, (at) => pick(at)) : [];
    const pick = (position) => {
      this.position = slider.value = position;
      moveCursor?.(position);
      heading.textContent = `What pushed at ${times[position]}, given what came before`;
      detail.replaceChildren(...this.oneStep(position, width));
    };
    slider.oninput = () => pick(slider.valueAsNumber);
    pick(this.position);
    return [timeline && [this.timelineHeading(), plot], spread(heading, final > 0 && slider), detail];
  }

  predictionLine(width) {
    const { path, final } = this.rows;
    const rows = path.filter(({ step, prediction }) => step <= final.step && !Number.isNaN(prediction));
    const further = this.run.stepwise &&
      html("p", { class: "caption on-screen" }, "For what pushed at each step, ", commandFor(this.run, this.id));
    if (rows.length < 2) return further;
    const column = (name) => rows.map((row) => row[name]);
    const importance = column("importance").map((value) => (Number.isNaN(value) ? null : value));
    const timeline = [column("prediction"), final.base, []];
    const [plot, moveCursor] = timelinePlot({ steps: column("step"), times: column("time"), importance, timeline }, width, () => {});
    moveCursor(rows.length - 1);
    const key = caption("The solid line is the prediction, and the dashed one the base. ", circleWords(importance));
    return [spread(title("How the prediction moved")), key, plot, further];
  }

  timelineHeading() {
    const { timeline: [, , bands, layers], steps, times, importance } = this.forces;
    const roles = ["raises", "lowers", "history"].filter((role) => bands.some((band) => band[1] === role));
    return [
      spread(title("How the prediction moved"), roleKey(roles)),
      caption(
        "The solid line is the prediction, and the dashed one the base. ",
        bands.length > 0 && "History is what the earlier rows add. ",
        layers.length > 1 && `Bands, from the line outward: ${layers.join(", ")}. `,
        steps[0] > this.rows.path[0].step && `The plot starts at ${times[0]}. `,
        circleWords(importance),
        html("span", { class: "on-screen" }, "Click a time to open it."),
      ),
    ];
  }

  oneStep(position, width) {
    const force = this.forces.forces[position];
    if (!force) return [caption("This step was not explained.")];
    const [start, end] = force;
    const pushes = force[2].map(asPush);
    const { decimals } = this.view;
    return [forcePlot(start, end, pushes, decimals, width), pushTable(pushes, ["Feature", "Value"], decimals)];
  }
}

const roleKey = (roles) => html("span", { class: "key" }, roles.map((role) => [html("i", { class: role }), role]));

const circleWords = (importance) =>
  importance.some((value) => value !== null) &&
  html("span", { class: "circle-key" }, "Circles are instance importance: orange raises, blue lowers, and deeper is larger. ");
