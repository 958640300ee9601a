// The top of a sheet: the leading players, and the chart of features by time.

const NAMED_PLAYERS = 10;
const NAMED_STEPS = 3;

const roleOf = (shap) => (shap > 0 ? "raises" : "lowers");
const sumOf = (rows) => rows.reduce((sum, { shap }) => sum + (shap || 0), 0);

function driverTable({ leading, final }, run, decimals) {
  const named = leading.slice(0, NAMED_PLAYERS + (final.players === NAMED_PLAYERS + 1));
  const pushes = named.map(({ feature, time, value, status, shap, standard_error }) => ({
    label: feature || "All features",
    role: roleOf(shap),
    time: status === "never measured" && time ? `from ${time}` : time,
    value,
    status: { "measured": "", "never measured": "not yet measured" }[status] ?? status,
    shap,
    error: Number.isNaN(standard_error) ? null : standard_error,
  }));
  const others = final.players - named.length;
  const rest = final.shap - sumOf(named);
  if (others) pushes.push({ label: `${others.toLocaleString("en")} others`, role: roleOf(rest), shap: rest, error: null });
  if (final.since) pushes.push({ label: "time passing", role: "passing", shap: final.time_passing, error: null });
  const value = run.game !== "features" ? "Value" : run.hasLeading ? "Largest measurement" : "Last value";
  return pushTable(pushes, ["Feature", value, "When"], decimals);
}

// The steps with the largest Shapley values, in words.
function leadingSteps({ path }, decimals) {
  const played = path.filter(({ shap }) => shap).sort((a, b) => Math.abs(b.shap) - Math.abs(a.shap));
  const named = played.slice(0, NAMED_STEPS).map(({ time, shap }) => `${time} (${signed(shap, decimals)})`);
  return played.length > 1 && `The times that mattered most: ${named.join(", ")}. `;
}

// A row a feature and a dot a measurement, with the sum of each row and of each step.
function featureChart({ leading, features, path, final }, decimals) {
  const played = path.filter(({ step, shap }) => step <= final.step && !Number.isNaN(shap));
  if (!played.length) return [];
  const first = played[0].step;
  const shown = path.filter(({ step }) => step >= first && step <= final.step);
  const x = scale([first - 0.5, final.step + 0.5], [0, 100]);
  const at = (step) => `${x(step)}%`;
  const cells = leading.filter(({ step, feature }) => step >= 0 && feature);
  const largest = Math.abs(cells[0]?.shap) || 1;
  const total = (shap) => html("b", { class: `number ${roleOf(shap)}` }, signed(shap, decimals));

  const rows = features.map(({ feature, shap }) => {
    const own = cells.filter((cell) => cell.feature === feature);
    const marks = own.map(({ step, time, value, shap }) => {
      const r = 1.2 + 8 * Math.sqrt(Math.abs(shap) / largest);
      const about = svg("title", {}, `${feature}${value && ` = ${value}`}, ${time}: ${signed(shap, decimals + 1)}`);
      return svg("circle", { cx: at(step), cy: 10, r, class: `dot ${roleOf(shap)}` }, about);
    });
    const timeless = !own.length && leading.some((row) => row.feature === feature && row.step < 0);
    const track = timeless ? text("50%", 10, "no single time", "middle", "tick") : line(0, 10, "100%", 10, "grid");
    return [html("span", {}, feature), svg("svg", { height: 20 }, track, marks), total(shap)];
  });

  const height = features.length ? 48 : 150;
  const y = scale(extent([0, ...played.map(({ shap }) => shap)]), [height - 3, 3]);
  const width = `${Math.max(0.8 * (x(1) - x(0)), 0.3)}%`;
  const bars = played.map(({ step, time, shap }) => {
    const [top, bottom] = extent([y(0), y(shap)]);
    const about = svg("title", {}, `${time}: ${signed(shap, decimals + 1)}`);
    return svg("rect", { x: at(step - 0.4), width, y: top, height: bottom - top, class: roleOf(shap) }, about);
  });
  const sums = svg("svg", { height, class: "sums" }, line(0, y(0), "100%", y(0), "guide"), bars);
  const merged = !Number.isNaN(final.merged) && [
    html("span", {}, "Earlier steps"),
    html("small", {}, `merged, before ${played[0].time}`),
    total(final.merged),
  ];
  return html(
    "div",
    { class: "chart", id: "chart" },
    rows,
    [html("span", {}, "Sum by time"), sums, total(sumOf(played))],
    [html("span"), timeAxis(shown, at), html("span")],
    merged,
  );
}

// A date goes above its time of day, so that more of them fit.
function timeAxis(rows, at) {
  const count = Math.min(rows.length, rows.at(-1).time.length > 8 ? 3 : 4);
  const labels = Array.from({ length: count }, (_, i) => {
    const { step, time } = rows[Math.round((i * (rows.length - 1)) / (count - 1 || 1))];
    const anchor = rows.length < 8 ? "middle" : i === 0 ? "start" : i === count - 1 ? "end" : "middle";
    const lines = time.split(/ (?=\d\d:)/).map((words, row) => text(at(step), 12 + 12 * row, words, anchor, "tick"));
    const inner = i > 0 && i < count - 1;
    return svg("g", { class: inner ? "wide" : "" }, line(at(step), 0, at(step), 4, "whisker"), lines);
  });
  return svg("svg", { height: / \d\d:/.test(rows[0].time) ? 32 : 20 }, labels);
}
