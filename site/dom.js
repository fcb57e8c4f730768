"use strict";
// Small parts of pages. Text only ever becomes a text node, so no markup in it can act.

// h("a.big", {href}, "text", [more]). Children that are false, null or "" are left out.
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const link = (route, ...children) => h("a", { href: address(route) }, children);
const address = (route) => `#/${route.map(encodeURIComponent).join("/")}`;
const card = (title, ...children) => h("section.card", title && h("h2", title), children);
const empty = (text) => h("p.quiet", text);
const badge = (word) => h(`span.badge.${word}`, word);
const nodeLink = (run, id) => link([run.id, "tree", id], id);
const fold = (title, isOpen, ...children) =>
  h("details", { open: isOpen }, h("summary", title), children);

function table(headings, rows) {
  const head = h("tr", headings.map((text) => h("th", text)));
  const body = rows.map((row) => h("tr", row.map((cell) => h("td", cell))));
  return h("div.scrolls", h("table", h("thead", head), h("tbody", body)));
}

const facts = (rows) => h("dl", rows.map(([name, value]) => [h("dt", name), h("dd", value)]));

function shown(value) {
  if (Array.isArray(value)) {
    return value.slice(0, 12).map(shown).join(", ") + (value.length > 12 ? ", …" : "");
  }
  if (typeof value !== "number") return value === true || value === false ? `${value}` : "–";
  return d3.format(Number.isInteger(value) && Math.abs(value) < 1e12 ? "," : ".5~g")(value);
}

function duration(seconds) {
  const units = [[2 * 86400, 86400, "d"], [2 * 3600, 3600, "h"], [120, 60, "min"], [0, 1, "s"]];
  const [, size, name] = units.find(([from]) => Math.abs(seconds) >= from);
  return { size, name, text: `${d3.format(".3~r")(seconds / size)} ${name}` };
}

const IS_DARK = matchMedia("(prefers-color-scheme: dark)");
const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function tell(text, isError = false) {
  const notice = document.getElementById("notice");
  Object.assign(notice, { textContent: text, hidden: !text, className: isError ? "bad" : "" });
}
