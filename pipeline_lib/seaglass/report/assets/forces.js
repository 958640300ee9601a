// The plots of a sheet. sheet.py and timeline.py lay them out, and say what each array holds.

const Z_95 = 1.96;
const LETTER_WIDTH = 6.2;

const asPush = ([label, role, origin, shap, error, value, status]) =>
  ({ label, role, origin, shap, error, value, status });

// Keeps a label near either side from running off the plot.
const anchorAt = (x, width) => (x < 90 ? "start" : x > width - 70 ? "end" : "middle");

function pushTable(pushes, [player, valueName, timeName], leastDecimals) {
  // History would dwarf the features' bars, and the force plot shows it.
  const barred = pushes.filter(({ role }) => role !== "history");
  const ends = barred.flatMap(({ shap, error }) => [shap - Z_95 * error, shap + Z_95 * error]);
  const [low, high] = extent([0, ...ends]);
  const x = scale([low, high], [0, 100]);
  const needed = 2 - Math.floor(Math.log10(Math.max(-low, high)));
  const decimals = clamp(needed, leastDecimals, leastDecimals + 3);
  const timed = pushes.some(({ time }) => time);
  const valued = pushes.some(({ value, status }) => value || status);
  const rows = pushes.map(({ label, role, shap, error, value, status, time }) => {
    const [left, right] = extent([x(0), x(shap)]);
    const bar = role !== "history" && svg(
      "svg",
      { class: role, "aria-hidden": true },
      line(`${x(0)}%`, -6, `${x(0)}%`, 18, "grid"),
      svg("rect", { x: `${left}%`, width: `${right - left}%`, height: 12, rx: 1.5 }),
      error > 0 && line(`${x(shap - Z_95 * error)}%`, 6, `${x(shap + Z_95 * error)}%`, 6, "whisker"),
    );
    const mark = status && html("small", { class: status === "measured" ? "" : "stale" }, status);
    return html(
      "tr",
      {},
      html("td", { class: "player" }, label),
      valued && html("td", { class: "value" }, value && html("span", {}, value), mark),
      timed && html("td", { class: "time" }, time?.split(" ").map((word) => [html("span", {}, word), " "])),
      html("td", { class: "number effect" }, signed(shap, decimals)),
      html("td", { class: "error" }, error > 0 && `± ${fixed(error, decimals + 1)}`),
      html("td", { class: "bars" }, bar),
    );
  });
  const headings = [
    [player, valued && valueName, timed && timeName].map((name) => name && html("th", {}, name)),
    html("th", { class: "number" }, "Effect"),
    html("th"),
    html("th", { class: "bars" }),
  ];
  const head = html("thead", {}, html("tr", {}, headings));
  return html("table", { class: "pushes" }, head, html("tbody", {}, rows));
}

function forcePlot(start, end, pushes, decimals, width) {
  const x = scale(extent([start, end, ...pushes.map(({ origin }) => origin)]), [8, width - 8]);
  const arrows = pushes.map(({ label, role, origin, shap, value }) => {
    const [tail, head] = [x(origin), x(origin + shap)];
    const notch = (at) => (Math.abs(at - x(end)) < 0.5 ? 0 : 5 * Math.sign(shap));
    const points = [
      [tail - notch(tail), 22], [head - notch(head), 22], [head, 33],
      [head - notch(head), 44], [tail - notch(tail), 44], [tail, 33],
    ];
    const room = Math.floor(Math.abs(head - tail) / LETTER_WIDTH) - 1;
    const named = value ? `${label} = ${value}` : label;
    const caption = [named, label, room > 7 && shorten(label, room)].find((c) => c.length <= room);
    return [
      svg("polygon", { points, class: `arrow ${role}` }, svg("title", {}, named)),
      caption && text((tail + head) / 2, 54, caption),
    ];
  });
  const marker = (at, y, name, kind) =>
    text(x(at), y, `${name} ${fixed(at, decimals)}`, anchorAt(x(at), width), kind);
  return canvas(
    width, 80, "Force plot of the chosen step",
    arrows,
    line(x(end), 16, x(end), 46, "line"),
    marker(end, 8, "prediction", "strong"),
    line(x(start), 44, x(start), 66, "guide"),
    marker(start, 72, "base", "tick"),
  );
}

// Returns the plot, and a function that moves its cursor to a position.
function timelinePlot({ steps, times, importance, timeline }, width, onPick) {
  const [middle, base, bands] = timeline;
  const range = extent([base ?? 0, ...middle, ...bands.flatMap(([, , edge]) => edge)]);
  const levels = ticks(range, 6).map((level) => [level, minus(`${level}`)]);
  const left = 12 + LETTER_WIDTH * Math.max(...levels.map(([, label]) => label.length));
  const [top, bottom] = [8, clamp(width / 5.5, 120, 200)];
  const x = scale([-0.5, steps.length - 0.5], [left, width]);
  const y = scale(range, [bottom, top]);
  const outline = (heights) =>
    heights.flatMap((height, i) => [[x(i - 0.25), y(height)], [x(i + 0.25), y(height)]]);

  const grid = levels.map(([level, label]) => [
    line(left, y(level), width, y(level), "grid"),
    text(left - 6, y(level), label, "end", "tick"),
  ]);
  const back = outline(middle).reverse();
  const areas = bands.map(([label, role, edge]) =>
    svg("polygon", { points: [...outline(edge), ...back], class: `band ${role}` }, svg("title", {}, label)),
  );
  const captions = bands.map(([label, , , at]) =>
    at && text(x(at[0]), y(at[1]), shorten(label, Math.floor(width / 40)), anchorAt(x(at[0]), width)),
  );
  const radius = Math.min(0.41 * (x(1) - x(0)), 7);
  const circles = radius > 2 &&
    importance.map((value, i) => value !== null && circle(x(i), bottom + 14, radius, times[i], value));
  const tickWidth = 24 + 1.5 * LETTER_WIDTH * times.at(-1).length;
  const axis = ticks([steps[0], steps.at(-1)], (width - left) / tickWidth, 1).map((step) => {
    const i = steps.indexOf(step);
    return i >= 0 && text(x(i), bottom + 32, times[i], anchorAt(x(i), width), "tick");
  });
  const cursor = line(0, top, 0, bottom + 5, "cursor");
  const plot = canvas(
    width, bottom + 40, "Force plot along time",
    grid,
    areas,
    line(left, y(base ?? 0), width, y(base ?? 0), "guide"),
    base !== null && svg("polyline", { points: back, class: "line" }),
    cursor,
    captions,
    circles,
    axis,
  );
  plot.classList.add("timeline");
  plot.classList.toggle("dense", steps.length > width / 3);
  plot.onclick = ({ clientX }) => {
    const position = (clientX - plot.getBoundingClientRect().left - x(0)) / (x(1) - x(0));
    onPick(clamp(Math.round(position), 0, steps.length - 1));
  };
  return [plot, (position) => fill(cursor, { transform: `translate(${x(position)})` }, [])];
}
