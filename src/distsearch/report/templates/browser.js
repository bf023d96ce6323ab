"use strict";
// The sentence browser. Users' text reaches the page only as text nodes.

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);

const sentences = JSON.parse(byId("data").textContent).map((entry) => ({
  ...entry,
  best: entry.texts[entry.best],
  list: entry.list.map(([text, score, beams]) => ({ text: entry.texts[text], score, beams })),
  beams: entry.beams.map(([size, text, score, mass, error, fork, loss]) => (
    { size, text: entry.texts[text], score, mass, error, fork, loss })),
  ...Object.fromEntries(["draws", "mbr", "probable"].map((name) => (
    [name, (entry[name] ?? []).map(([text, ...numbers]) => [entry.texts[text], ...numbers])]))),
  probability: entry.probability && {
    low: entry.probability[0], range: entry.probability[1], proven: entry.probability[2], ranks: entry.probability[3] },
  searchable: [entry.source, ...entry.references, ...entry.texts].join("\n").toLowerCase(),
}));
const errors = (sentence) => sentence.beams.filter((beam) => beam.error).length;

// By their names in the address.
const FILTERS = new Map(Object.entries({
  "": ["All sentences", () => true],
  error: ["With a search error", (s) => errors(s) > 0],
  "widest-errs": ["Widest beam errs", (s) => s.beams.at(-1)?.error],
  empty: ["Empty mode", (s) => s.status === "proven" && s.kind === "empty"],
  copy: ["Mode is a copy", (s) => s.status === "proven" && s.kind === "a copy of the source"],
  repeating: ["Mode is repeating", (s) => s.status === "proven" && s.kind === "repeating"],
  short: ["Mode is cut short", (s) => s.status === "proven" && s.kind === "cut short"],
  unproven: ["Mode unproven", (s) => s.status === "unproven"],
  impossible: ["No output exists", (s) => s.status === "no output exists"],
  "wide-bounds": ["Probability unproven", (s) => s.probability?.proven === false],
  skipped: ["Skipped or failed", (s) => s.reasons.length > 0],
}));
const COLUMNS = [
  { key: "setup", name: "Setup", value: (s) => s.setup, style: "name" },
  { key: "line", name: "Line", value: (s) => s.line, style: "number" },
  { key: "source", name: "Source", value: (s) => s.source, style: "text" },
  { key: "mode", name: "Mode, or best found", value: (s) => s.best, show: (s) => shown(s.best), style: "text" },
  { key: "status", name: "Status", value: (s) => (s.kind ? `${s.status}, ${s.kind}` : s.status) },
  { key: "u", name: "u", value: (s) => s.u, show: (s) => s.u?.toFixed(2), style: "number" },
  { key: "states", name: "States", value: (s) => s.states, show: (s) => s.states?.toLocaleString("en"), style: "number" },
  { key: "errors", name: "Beams that err", value: errors, show: (s) => `${errors(s)} of ${s.beams.length}`, style: "number" },
];
if (sentences.some((s) => s.probability)) {
  COLUMNS.push({
    key: "probability", name: "Probability", value: (s) => s.probability?.low ?? null, show: (s) => s.probability?.range, style: "number",
  });
}

// The address is the only place that holds the view: controls change the address, and `render` reads it.
// `line` and `of` name the open sentence and its setup, and `at` is the part of the page to scroll to.
const FIELDS = ["setup", "filter", "query", "order", "page", "line", "of", "at"];

function readView() {
  const text = location.hash.slice(1);
  const given = new URLSearchParams(text.includes("=") ? text : `at=${text}`);
  return Object.fromEntries(FIELDS.map((field) => [field, given.get(field) ?? ""]));
}

function addressOf(view) {
  const given = FIELDS.filter((field) => view[field]).map((field) => [field, view[field]]);
  return `#${given.length > (view.at ? 1 : 0) ? new URLSearchParams(given) : view.at || "sentences"}`;
}

function change(fields, replace = false) {
  const address = addressOf({ ...readView(), page: "", line: "", of: "", at: "", ...fields });
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address);
  render();
}

function element(tag, style, ...children) {
  const made = document.createElement(tag);
  if (style) made.className = style;
  made.append(...children.flat().map((child) => child ?? "–"));
  return made;
}

const shown = (text) => (text === "" ? element("i", "muted", "empty") : text);

function table(title, headings, rows) {
  if (!rows.length) return [];
  const styles = Object.values(headings);
  const row = (tag, cells) => element("tr", "", cells.map((cell, place) => element(tag, styles[place], cell)));
  const body = rows.map((cells) => row("td", cells));
  return [element("h4", "", title), element("table", "", row("th", Object.keys(headings)), body)];
}

// The beam's output, marked from the first word in which it differs from the best output.
function forked(beam, best) {
  if (beam.fork === null || !beam.text) return shown(beam.text);
  const words = beam.text.split(/(\s+)/);
  const theirs = best.split(/(\s+)/);
  const at = words.findIndex((word, place) => word !== theirs[place]);
  if (at < 0) return [beam.text, element("mark", "", beam.text === best ? " (other tokens)" : " (stops here)")];
  return [words.slice(0, at).join(""), element("mark", "", words.slice(at).join(""))];
}

function verdict(beam, sentence) {
  const target = sentence.status === "proven" ? "the mode" : "the best found";
  if (sentence.status === "no output exists") return sentence.status;
  if (beam.error === null) return "unknown";
  if (beam.loss) {
    const [step, token, margin] = beam.loss;
    const named = token === null ? "the end of the sentence" : token.trim() ? `“${token}”` : "a blank token";
    return `error: lost ${target} at step ${step}, ${named}, ${margin.toFixed(2)} below its last entry`;
  }
  if (beam.error) return beam.fork === null ? "search error" : `error: differs from ${target} at token ${beam.fork}`;
  return beam.fork === null ? "found the mode" : "ties with the mode";
}

function detail(s) {
  const cell = element("td", "",
    s.reasons.map((reason) => element("p", "caution", reason)),
    table("References", { "#": "number", Text: "text", Score: "number" },
      s.references.map((text, place) => [place + 1, shown(text), s.scores[place + 1]?.toFixed(4)])),
    table(`Exact list (ranks proven: ${s.proven})`,
      { Rank: "number", Text: "text", Score: "number", "In the list of beam": "" },
      s.list.map((entry, place) => [
        place < s.proven ? place + 1 : `${place + 1}?`, shown(entry.text), entry.score.toFixed(4),
        entry.beams.join(", ") || "none"])),
    table("Beams", { Size: "number", "Best output": "text", Score: "number", Mass: "number", Result: "" },
      s.beams.map((beam) => [beam.size, forked(beam, s.best), beam.score?.toFixed(4), beam.mass, verdict(beam, s)])),
    table(`MBR over ${s.mbr[0]?.[3]} draws`, { Count: "number", Text: "text", "Mean chrF": "number" },
      s.mbr.map(([text, score, count]) => [count, shown(text), score.toFixed(2)])),
    table(`The best-scoring of ${s.draws[0]?.[3]} draws`, { Count: "number", Text: "text", Score: "number" },
      s.draws.map(([text, score, count]) => [count, shown(text), score.toFixed(4)])),
    table(`Likeliest texts found, of a total probability of ${s.probability?.range} (ranks proven: ${s.probability?.ranks})`,
      { Rank: "number", Text: "text", "Probability found": "number" },
      s.probable.map(([text, probability], place) => [
        place < s.probability.ranks ? place + 1 : `${place + 1}?`, shown(text), probability.toPrecision(4)])));
  cell.colSpan = COLUMNS.length;
  return element("tr", "detail", cell);
}

function sentenceRows(sentence, open, page) {
  const row = element("tr", "sentence",
    COLUMNS.map((column) => element("td", column.style, (column.show ?? column.value)(sentence))));
  row.tabIndex = 0;
  row.ariaExpanded = String(open);
  row.onclick = () => {
    const [place, top] = [[...row.parentNode.querySelectorAll(".sentence")].indexOf(row), row.getBoundingClientRect().top];
    change({ page: page > 1 && page, ...(open ? {} : { line: sentence.line, of: sentence.setup }) });
    // The rows are new, and one above may have closed: keep the focus and the place on the screen.
    const again = document.querySelectorAll(".sentence")[place];
    again.focus({ preventScroll: true });
    scrollBy(0, again.getBoundingClientRect().top - top);
  };
  row.onkeydown = (event) => { if (event.key === "Enter") row.click(); };
  return open ? [row, detail(sentence)] : [row];
}

function sorted(found, order) {
  const direction = order.startsWith("-") ? -1 : 1;
  const column = COLUMNS.find(({ key }) => key === order.replace(/^-/, ""));
  COLUMNS.forEach((each, place) => {
    headings[place].ariaSort = each !== column ? null : direction > 0 ? "ascending" : "descending";
  });
  return !column ? found : found.sort((first, second) => {
    const [a, b] = [first, second].map(column.value);
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "string" ? a.localeCompare(b) : a - b);
  });
}

function render() {
  const view = readView();
  const filter = FILTERS.has(view.filter) ? view.filter : "";
  const [passes, query] = [FILTERS.get(filter)[1], view.query.trim().toLowerCase()];
  const found = sorted(
    sentences.filter((s) => (!view.setup || s.setup === view.setup) && passes(s) && s.searchable.includes(query)),
    view.order);
  const open = found.findIndex((s) => String(s.line) === view.line && (!view.of || s.setup === view.of));
  const asked = open < 0 ? Number.parseInt(view.page, 10) || 1 : Math.floor(open / PAGE_SIZE) + 1;
  const page = Math.max(1, Math.min(asked, Math.ceil(found.length / PAGE_SIZE)));
  const [start, end] = [(page - 1) * PAGE_SIZE, Math.min(found.length, page * PAGE_SIZE)];
  byId("browser").tBodies[0].replaceChildren(
    ...found.slice(start, end).flatMap((s) => sentenceRows(s, s === found[open], page)));

  [byId("setup").value, byId("kind").value] = [view.setup, filter];
  if (byId("query").value !== view.query) byId("query").value = view.query;
  byId("count").textContent = found.length ? `${start + 1}–${end} of ${found.length}` : "No sentence matches";
  byId("not-found").hidden = !view.line || open >= 0;
  byId("previous").disabled = page === 1;
  byId("next").disabled = end >= found.length;
  byId("previous").onclick = () => change({ page: page > 2 && page - 1 });
  byId("next").onclick = () => change({ page: page + 1 });
  for (const [link, at] of links) link.href = addressOf({ ...view, at });
}

// Shows what a new address names: a part of the page, the open sentence, or else the list of sentences.
function arrive() {
  render();
  if (!location.hash) return;
  const { at } = readView();
  (at ? byId(at) : document.querySelector('.sentence[aria-expanded="true"]') ?? byId("sentences"))?.scrollIntoView();
}

const links = [...document.querySelectorAll('a[href^="#"]')].map((link) => [link, link.getAttribute("href").slice(1)]);
const headings = COLUMNS.map(({ key, name, style }) => {
  const heading = element("th", style, element("button", "", name));
  heading.onclick = () => change({ order: readView().order === key ? `-${key}` : key });
  return heading;
});
byId("browser").tHead.rows[0].append(...headings);
byId("kind").append(...[...FILTERS].map(([key, [name]]) => new Option(name, key)));
byId("kind").onchange = (event) => change({ filter: event.target.value });
byId("setup").onchange = (event) => change({ setup: event.target.value });
// Typing makes one entry in the history, not one for each letter.
byId("query").oninput = (event) => change({ query: event.target.value }, Boolean(readView().query && event.target.value));
// A click on the link to the present address changes nothing, so no event would scroll to its target.
for (const [link] of links) link.onclick = () => { if (link.hash === location.hash) arrive(); };
addEventListener("hashchange", arrive);
addEventListener("load", arrive); // by now the figures have their heights
render();
