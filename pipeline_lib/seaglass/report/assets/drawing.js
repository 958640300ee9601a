// What the plots share. Text only ever enters the page as text nodes and attribute values.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const canvas = (width, height, label, ...children) =>
  svg("svg", { width, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, children);

const text = (x, y, words, anchor = "middle", kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "central", class: kind }, words);

const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const extent = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

function scale([low, high], [from, to]) {
  return (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
}

// Multiples of 1, 2 or 5 times a power of ten: at most about `count` of them.
function ticks([low, high], count, finest = 0) {
  if (!(high > low)) return [low];
  const rough = Math.max((high - low) / count, finest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / gap);
  const length = Math.floor(high / gap) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * gap).toPrecision(12)));
}

const minus = (written) => written.replace(/^-(?=[0.]*$)/, "").replace(/^-/, "−");
const fixed = (value, decimals) => minus(value.toFixed(decimals));
const signed = (value, decimals) => (value > 0 ? "+" : "") + fixed(value, decimals);

// Cut from the middle, because long names often differ only at the end.
function shorten(words, length) {
  const half = Math.max(Math.floor((length - 1) / 2), 1);
  return words.length > length ? `${words.slice(0, half)}…${words.slice(-half)}` : words;
}

// A step of the circle plot: hue for the sign of its importance, and depth for the size.
function circle(cx, cy, r, time, importance) {
  const hue = importance > 0 ? "var(--raises)" : "var(--lowers)";
  const depth = 100 * Math.sqrt(Math.abs(importance));
  const style = `fill: color-mix(in srgb, ${hue} ${depth}%, white)`;
  const about = importance === null ? "" : `: importance ${signed(importance, 2)}`;
  return svg("circle", { cx, cy, r, style }, svg("title", {}, `${time}${about}`));
}
