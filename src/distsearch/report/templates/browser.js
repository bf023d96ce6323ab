"use strict";
// The sentence browser. Users' text reaches the page only as text nodes.

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);

const sentences = JSON.parse(byId("data").textContent).map((entry) => ({
  ...entry,
  best: entry.texts[entry.best],
  list: entry.list.map(([text, score, beams]) => ({ text: entry.texts[text], score, beams })),
  beams: entry.beams.map(([size, text, score, mass, error, fork]) => (
    { size, text: entry.texts[text], score, mass, error, fork })),
  searchable: [entry.source, ...entry.references, ...entry.texts].join("\n").toLowerCase(),
}));
const errors = (sentence) => sentence.beams.filter((beam) => beam.error).length;

const KINDS = {
  "All sentences": () => true,
  "With a search error": (s) => errors(s) > 0,
  "Widest beam errs": (s) => s.beams.at(-1)?.error,
  "Empty mode": (s) => s.status === "proven" && s.best === "",
  "Mode unproven": (s) => s.status === "unproven",
  "Skipped or failed": (s) => s.reasons.length > 0,
};
const COLUMNS = [
  { name: "Setup", value: (s) => s.setup, style: "name" },
  { name: "Line", value: (s) => s.line, style: "number" },
  { name: "Source", value: (s) => s.source, style: "text" },
  { name: "Mode, or best found", value: (s) => s.best, show: (s) => shown(s.best), style: "text" },
  { name: "Status", value: (s) => s.status },
  { name: "u", value: (s) => s.u, show: (s) => s.u?.toFixed(2), style: "number" },
  { name: "States", value: (s) => s.states, show: (s) => s.states?.toLocaleString("en"), style: "number" },
  { name: "Beams that err", value: errors, show: (s) => `${errors(s)} of ${s.beams.length}`, style: "number" },
];
const view = { column: null, direction: 1, page: 0 };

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
  if (beam.error === null) return "unknown";
  if (beam.error) return beam.fork === null ? "search error" : `error: leaves ${target} at token ${beam.fork}`;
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
      s.beams.map((beam) => [beam.size, forked(beam, s.best), beam.score?.toFixed(4), beam.mass, verdict(beam, s)])));
  cell.colSpan = COLUMNS.length;
  return element("tr", "detail", cell);
}

function sentenceRow(sentence) {
  const row = element("tr", "sentence",
    COLUMNS.map((column) => element("td", column.style, (column.show ?? column.value)(sentence))));
  row.tabIndex = 0;
  row.ariaExpanded = "false";
  row.onclick = () => {
    const open = row.ariaExpanded === "true";
    if (open) row.nextElementSibling.remove();
    else row.after(detail(sentence));
    row.ariaExpanded = String(!open);
  };
  row.onkeydown = (event) => { if (event.key === "Enter") row.click(); };
  return row;
}

function compare(first, second) {
  const [a, b] = [first, second].map(view.column.value);
  if (a === null || b === null) return (a === null) - (b === null);
  return view.direction * (typeof a === "string" ? a.localeCompare(b) : a - b);
}

function render(page) {
  const query = byId("query").value.trim().toLowerCase();
  const setup = byId("setup").value;
  const ofKind = KINDS[byId("kind").value];
  const found = sentences.filter((s) => (!setup || s.setup === setup) && ofKind(s) && s.searchable.includes(query));
  if (view.column) found.sort(compare);
  const [start, end] = [page * PAGE_SIZE, Math.min(found.length, (page + 1) * PAGE_SIZE)];
  view.page = page;
  byId("browser").tBodies[0].replaceChildren(...found.slice(start, end).map(sentenceRow));
  byId("count").textContent = found.length ? `${start + 1}–${end} of ${found.length}` : "No sentence matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = end >= found.length;
}

const headings = COLUMNS.map((column) => {
  const heading = element("th", column.style, element("button", "", column.name));
  heading.onclick = () => {
    view.direction = view.column === column ? -view.direction : 1;
    view.column = column;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = view.direction > 0 ? "ascending" : "descending";
    render(0);
  };
  return heading;
});
byId("browser").tHead.rows[0].append(...headings);
byId("kind").append(...Object.keys(KINDS).map((name) => element("option", "", name)));
byId("query").oninput = byId("setup").onchange = byId("kind").onchange = () => render(0);
byId("previous").onclick = () => render(view.page - 1);
byId("next").onclick = () => render(view.page + 1);
render(0);
