// One subject's sheet: what drove the final prediction, the force along time, and one step.

const caption = (...words) => html("p", { class: "caption" }, words);
const spread = (...parts) => html("div", { class: "spread" }, parts);
const title = (words) => html("h3", {}, words);

class SubjectSheet {
  constructor(game, name, view, subject) {
    Object.assign(this, { game, name, view, subject, sheet: view.sheets[subject] });
    this.position = this.sheet?.final;
  }

  draw(width) {
    const { predicted, final, decimals } = this.view;
    const prediction = html("strong", {}, fixed(final[this.subject], decimals));
    const parts = [
      spread(html("h2", {}, `Subject ${this.name}`), html("span", {}, prediction, predicted)),
      this.sheet ? [this.drivers(), this.alongTime(width)] : this.howToDraw(),
    ];
    byId("sheet-body").replaceChildren(html("div", {}, parts));
  }

  howToDraw() {
    const plain = /^\w[\w.:-]*$/.test(this.name);
    const id = plain ? ` ${this.name}` : `='${this.name.replaceAll("'", "'\\''")}'`;
    return [
      spread(title("This report holds no sheet for this subject")),
      caption("To make one, run ", html("code", {}, `seaglass explain DATA --model M --subjects${id}`)),
    ];
  }

  drivers() {
    const { drivers, steps, final } = this.sheet;
    if (!drivers) return [];
    const [start, end, pushes] = drivers;
    const { decimals, importance } = this.view;
    const isLast = steps[final] === importance[this.subject].length - 1;
    const headings = { steps: ["Step", "Value"], cells: ["Feature and step", "Value"] };
    return html(
      "div",
      { id: "drivers" },
      spread(title(`What drove the ${isLast ? "final prediction" : `prediction at step ${steps[final]}`}`)),
      caption(
        `With every feature absent at every step, it would be ${fixed(start, decimals)}.`,
        ` These effects take it to ${fixed(end, decimals)}.`,
      ),
      pushTable(pushes.map(asPush), headings[this.game.name] ?? ["Feature", `Value at step ${steps[final]}`], decimals),
    );
  }

  alongTime(width) {
    const { timeline, steps, forces, final } = this.sheet;
    const detail = html("div", { id: "step" });
    const heading = title("");
    const last = steps.length - 1;
    const slider = html("input", { type: "range", min: 0, max: last, "aria-label": "Step" });
    const [plot, moveCursor] = timeline ? timelinePlot(this.sheet, width, (at) => pick(at)) : [];
    const pick = (position) => {
      if (!forces[final]) return moveCursor?.(final);
      this.position = slider.value = position;
      moveCursor?.(position);
      const time = this.sheet.times[position];
      heading.textContent = `What pushed at step ${steps[position]}${time && ` (time ${time})`}`;
      detail.replaceChildren(...this.oneStep(position, width));
    };
    slider.oninput = () => pick(slider.valueAsNumber);
    pick(this.position);
    return [
      timeline && [this.timelineHeading(), plot],
      forces[final] && [spread(heading, last > 0 && slider), detail],
    ];
  }

  timelineHeading() {
    const [, base, bands, layers] = this.sheet.timeline;
    const named = layers.map((label) => shorten(label, 20));
    const withHistory = this.game.stepwise && bands.length > 0;
    const roles = ["raises", "lowers", "history"].filter((role) => bands.some((b) => b[1] === role));
    const key = html("span", { class: "key" }, roles.map((role) => [html("i", { class: role }), role]));
    const [first, last] = [this.sheet.steps[0], this.sheet.steps.at(-1)];
    const isCut = this.sheet.steps.length < this.view.importance[this.subject].length;
    return [
      spread(title(base === null ? "What each step added" : "How the prediction moved"), key),
      caption(
        base === null
          ? "Each step's part in the prediction. "
          : `The solid line is the prediction. The dashed one is the base${withHistory ? ", for one step with every feature absent" : ""}. `,
        withHistory && "History is the effect of all earlier steps. ",
        named.length > 1 && `Bands, from the line outward: ${named.join(", ")}. `,
        isCut && `The sheet holds steps ${first} to ${last}. `,
        this.sheet.forces[this.sheet.final] && html("span", { class: "on-screen" }, "Click a step to open it."),
      ),
    ];
  }

  oneStep(position, width) {
    const force = this.sheet.forces[position];
    if (!force) return [caption("This step has no values of its own: it was merged or not explained.")];
    const [start, end] = force;
    const pushes = force[2].map(asPush);
    const names = this.game.hasFeature && !this.game.stepwise ? ["from", "this step adds"] : ["base", "prediction"];
    const { decimals } = this.view;
    return [forcePlot(start, end, pushes, names, decimals, width), pushTable(pushes, ["Feature", "Value"], decimals)];
  }
}
