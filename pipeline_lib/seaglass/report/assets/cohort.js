// The cohort's plots for one output. cohort.py says what each array holds.

const DEPENDENCE_PLOTS = 6;
const LEVELS = 6;

const digits = (value, count = 3) => minus(`${Number(value.toPrecision(count))}`);
const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))];
const ascending = (values) => values.filter((value) => value !== null).sort((a, b) => a - b);
const jitter = (i) => ((i * 0.618034) % 1) - 0.5;

// Many dots as one path, which a browser draws far sooner than as many circles.
const dots = (places, style = "") =>
  svg("path", { d: places.map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join(""), class: "dots", style });

function drawCohort(view) {
  byId("findings").replaceChildren(...view.findings.map((words) => html("p", {}, words)));
  byId("predicted").textContent = view.predicted;
  drawRanking(view);
  drawOverTime(view);
  const valued = view.points
    .map((points, i) => [view.ranking[i][0], points])
    .filter(([, { value, level }]) => value.some((v) => v !== null) || level.some(Boolean));
  byId("dependence").hidden = !valued.length;
  byId("scatters").replaceChildren(...valued.slice(0, DEPENDENCE_PLOTS).map(dependencePlot));
}

function drawRanking({ ranking, points, interval, players }) {
  const x = scale([0, extent(ranking.map(([, mean, error]) => mean + interval * error))[1] || 1], [0, 100]);
  const range = extent([0, ...points.flatMap(({ shap }) => extent(shap))]);
  const width = byId("swarm-axis").clientWidth;
  const across = scale(range, [8, width - 8]);
  const rows = ranking.map(([player, mean, error], i) => {
    const [low, high] = [Math.max(mean - interval * error, 0), mean + interval * error];
    const bar = svg(
      "svg",
      { class: "bar", "aria-hidden": true },
      svg("rect", { width: `${x(mean)}%`, height: 12, rx: 1.5 }),
      error > 0 && line(`${x(low)}%`, 6, `${x(high)}%`, 6, "whisker"),
    );
    return html(
      "tr",
      { class: i < points.length ? "" : "further" },
      html("td", {}, player),
      html("td", { class: "number" }, digits(mean)),
      html("td", { class: "error" }, error !== null && `± ${digits(error, 2)}`),
      html("td", {}, bar),
      html("td", {}, width > 0 && points[i] && swarm(points[i], across, width)),
    );
  });
  byId("ranking").tBodies[0].replaceChildren(...rows);
  const marks = ticks(range, width / 70 || 1).map((at) => text(across(at), 7, minus(`${at}`), "middle", "tick"));
  byId("swarm-axis").replaceChildren(canvas(width, 14, "Effect", marks));
  byId("more").hidden = ranking.length === points.length;
  byId("more").lastChild.textContent =
    ranking.length < players ? ` Show the first ${ranking.length} of ${players}` : ` Show all ${players}`;
}

function swarm({ shap, value }, x, width) {
  const sorted = ascending(value);
  const bounds = [0.2, 0.4, 0.6, 0.8].map((share) => quantile(sorted, share));
  const fifth = (v) => Math.round(bounds.reduce((sum, b) => sum + (v > b) + (v === b) / 2, 0));
  const bins = Map.groupBy(shap, (effect) => Math.round(x(effect) / 4));
  const places = shap.map((effect, i) => {
    const crowd = Math.min(Math.sqrt(bins.get(Math.round(x(effect) / 4)).length - 1) * 3, 17);
    return { shade: value[i] === null ? "none" : fifth(value[i]), at: [x(effect), 11 + crowd * jitter(i)] };
  });
  const layers = [...Map.groupBy(places, ({ shade }) => shade)].map(([shade, group]) =>
    dots(group.map(({ at }) => at), `stroke: var(--value-${shade}); stroke-width: ${shap.length < 100 ? 6 : 3.5}`),
  );
  return canvas(width, 22, "Sampled effects", line(x(0), -3, x(0), 25, "guide"), layers);
}

function drawOverTime({ overTime, periods }) {
  byId("over-time").hidden = !overTime.length;
  if (!overTime.length) return;
  const largest = quantile(ascending(overTime.flatMap(([, means]) => means)), 0.99) || 1;
  const end = 2 * periods.at(-1) - (periods.at(-2) ?? periods[0] - 1);
  const x = scale([periods[0], end], [0, 100]);
  const rows = overTime.map(([player, means]) => [
    html("span", {}, player),
    svg("svg", { height: 18 }, means.map((mean, i) => {
      const [left, right] = [x(periods[i]), x(periods[i + 1] ?? end)];
      const style = `fill: color-mix(in srgb, var(--accent) ${Math.min(100 * mean / largest, 100)}%, white)`;
      const about = svg("title", {}, `${player}, step ${periods[i]}: ${mean}`);
      return svg("rect", { x: `${left}%`, width: `${right - left}%`, height: 17, style }, about);
    })),
  ]);
  const marks = ticks([periods[0], periods.at(-1)], 7, 1);
  const axis = svg("svg", { height: 16 }, marks.map((at) => text(`${x(at + 0.5)}%`, 8, `${at}`, "middle", "tick")));
  byId("heat").replaceChildren(...rows.flat(), html("span", { class: "error" }, "step"), axis);
  byId("heat-end").textContent = digits(largest, 2);
}

function dependencePlot([feature, { shap, value, level }]) {
  const [width, height, left] = [320, 170, 50];
  const y = scale(extent([0, ...shap]), [height - 26, 6]);
  const [place, marks] = level.some(Boolean) ? byLevel(level, [left, width]) : byValue(value, [left, width]);
  const grid = ticks(extent([0, ...shap]), 4).map((at) => [
    line(left, y(at), width, y(at), at ? "grid" : "guide"),
    text(left - 6, y(at), minus(`${at}`), "end", "tick"),
  ]);
  const plot = canvas(
    width, height, `Effect against the value of ${feature}`,
    grid,
    marks.map(([at, label]) => text(at, height - 10, label, "middle", "tick")),
    dots(shap.map((effect, i) => [place(i), y(effect)]), shap.length < 100 ? "stroke-width: 6" : ""),
  );
  return html("figure", {}, html("figcaption", {}, feature), plot);
}

// Wild values are held at the edge, and missing ones have a column of their own.
function byValue(values, [left, right]) {
  const sorted = ascending(values);
  const [low, high] = [quantile(sorted, 0.02), quantile(sorted, 0.98)];
  const room = high - low || Infinity;
  const range = [Math.max(sorted[0], low - room), Math.min(sorted.at(-1), high + room)];
  const missing = sorted.length < values.length;
  const x = scale(range, [left + (missing ? 60 : 10), right - 16]);
  const marks = ticks(range, 6).map((at) => [x(at), minus(`${at}`)]);
  const place = (i) => (values[i] === null ? left + 18 + 20 * jitter(i) : x(clamp(values[i], ...range)));
  return [place, missing ? [[left + 18, "none"], ...marks] : marks];
}

function byLevel(levels, [left, right]) {
  const groups = [...Map.groupBy(levels, (level) => level)].sort((a, b) => b[1].length - a[1].length);
  const names = groups.slice(0, LEVELS).map(([name]) => name).sort();
  const labels = [...names.map((name) => name || "none"), ...(groups.length > LEVELS ? ["others"] : [])];
  const x = scale([-0.5, labels.length - 0.5], [left, right]);
  const place = (i) => x((names.includes(levels[i]) ? names.indexOf(levels[i]) : names.length) + jitter(i) / 2);
  return [place, labels.map((label, i) => [x(i), shorten(label, Math.floor(44 / labels.length))])];
}
