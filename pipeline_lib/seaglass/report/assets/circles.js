// The circle plot. Only the rows and steps in view exist in the page.

const ROW_HEIGHT = 26;
const ROWS_DRAWN = 18;
const [NARROWEST_STEP, WIDEST_STEP] = [9, 44];

const SORT_KEYS = {
  subject: (plot, subject) => subject,
  length: (plot, subject) => plot.finals[subject].step,
  peak: (plot, subject) => extent(plot.pathOf(subject).map(({ importance }) => Math.abs(importance || 0)))[1],
  final: (plot, subject) => plot.finals[subject].prediction,
};

class CirclePlot {
  sortBy = "final";
  descending = true;

  constructor(names, short, onChoose) {
    Object.assign(this, { names, short, onChoose });
    this.slider = byId("window").querySelector("input");
    this.slider.oninput = byId("viewport").onscroll = () => this.draw();
    byId("search").oninput = () => this.arrange();
    this.headings = document.querySelectorAll("[data-sorts]");
    for (const heading of this.headings) heading.onclick = () => this.sort(heading.dataset.sorts);
  }

  show(view, finals, pathOf) {
    Object.assign(this, { view, finals, pathOf });
    this.longest = extent(finals.map(({ step }) => step))[1] + 1;
    const ends = view.meter.map((end) => minus(`${Number(end.toFixed(view.decimals))}`));
    byId("meter-ends").textContent = ends.join(" to ");
    this.arrange();
  }

  sort(key) {
    this.descending = key === this.sortBy ? !this.descending : key !== "subject";
    this.sortBy = key;
    this.arrange();
  }

  arrange() {
    const wanted = byId("search").value.trim().toLowerCase();
    const sign = this.descending ? -1 : 1;
    const keys = this.names.map((_, subject) => sign * SORT_KEYS[this.sortBy](this, subject));
    this.order = [...this.names.keys()]
      .filter((subject) => this.names[subject].toLowerCase().includes(wanted))
      .sort((a, b) => keys[a] - keys[b]);
    for (const heading of this.headings) {
      if (heading.dataset.sorts !== this.sortBy) delete heading.dataset.order;
      else heading.dataset.order = this.descending ? "descending" : "ascending";
    }
    byId("rows").style.height = `${Math.max(this.order.length, 1) * ROW_HEIGHT}px`;
    byId("viewport").scrollTop = 0;
    this.draw();
  }

  draw() {
    const width = byId("ruler").clientWidth;
    const pitch = clamp(width / this.longest, NARROWEST_STEP, WIDEST_STEP);
    const fitting = clamp(Math.floor(width / pitch + 0.01), 1, this.longest);
    this.slider.max = this.longest - fitting;
    byId("window").hidden = fitting === this.longest;
    const first = this.slider.valueAsNumber;
    const frame = { width, pitch, first, fitting, x: (step) => (step - first + 0.5) * pitch };

    const marks = ticks([first, first + fitting - 1], (fitting * pitch) / 50, 1);
    const ruler = marks.map((step) => text(frame.x(step), 10, `${step}`, "middle", "tick"));
    byId("ruler").replaceChildren(canvas(width, 20, "Step numbers", ruler));

    const top = Math.floor(byId("viewport").scrollTop / ROW_HEIGHT);
    const rows = this.order
      .slice(top, top + ROWS_DRAWN)
      .map((subject, place) => this.row(subject, top + place, frame));
    const nothing = html("span", { class: "row" }, "No match");
    byId("rows").replaceChildren(...(rows.length ? rows : [nothing]));
  }

  row(subject, place, { width, pitch, first, fitting, x }) {
    const { meter, decimals } = this.view;
    const { prediction, step: last } = this.finals[subject];
    const circles = this.pathOf(subject)
      .filter(({ step }) => step >= first && step < first + fitting && step <= last)
      .map(({ step, time, importance }) =>
        circle(x(step), ROW_HEIGHT / 2, Math.min(pitch * 0.41, 9), time, Number.isNaN(importance) ? null : importance),
      );
    const filled = html("i", { style: `--filled: ${scale(meter, [0, 100])(prediction)}%` });
    const row = html(
      "button",
      {
        class: "row",
        style: `top: ${place * ROW_HEIGHT}px; height: ${ROW_HEIGHT}px`,
        tabindex: -1, // Scrolling replaces the rows. The keyboard has the search box.
        "aria-current": subject === this.chosen,
      },
      html("span", { class: "name", title: this.names[subject] }, this.short[subject]),
      canvas(width, ROW_HEIGHT, `${last + 1} steps`, circles),
      html("span", { class: "meter" }, filled, html("span", {}, fixed(prediction, decimals))),
    );
    row.onclick = () => this.onChoose(subject);
    return row;
  }
}
