// The list of sentences: searching, filtering, sorting, opening, and links to them.

const PAGE_SIZE = 25;
const beamsWhere = (sentence, error) => sentence.beams.filter((beam) => beam.error === error).length;
const beamSizes = [...new Set(sentences.flatMap((s) => s.beams.map((beam) => beam.size)))].sort((a, b) => a - b);

function erringBeams(s) {
  const [errors, unknown] = [beamsWhere(s, true), beamsWhere(s, null)];
  if (unknown === s.beams.length) return unknown ? "unknown" : null;
  return `${errors} of ${s.beams.length}${unknown ? `, ${unknown} unknown` : ""}`;
}

// By their names in the address.
const FILTERS = new Map(Object.entries({
  "": ["All sentences", () => true],
  error: ["With a search error", (s) => beamsWhere(s, true) > 0],
  ...Object.fromEntries(beamSizes.map((size) => [
    `beam-${size}-errs`, [`Beam ${size} errs`, (s) => s.beams.some((beam) => beam.size === size && beam.error)]])),
  "widest-errs": ["Widest beam errs", (s) => s.beams.at(-1)?.error],
  unknown: ["Search error unknown", (s) => beamsWhere(s, null) > 0],
  empty: ["Empty mode", (s) => s.status === "proven" && s.kind === "empty"],
  copy: ["Mode is a copy", (s) => s.status === "proven" && s.kind === "a copy of the source"],
  repeating: ["Mode is repeating", (s) => s.status === "proven" && s.kind === "repeating"],
  short: ["Mode is cut short", (s) => s.status === "proven" && s.kind === "cut short"],
  unproven: ["Mode unproven", (s) => s.status === "unproven"],
  impossible: ["No output exists", (s) => s.status === "no output exists"],
  "wide-bounds": ["Probability unproven", (s) => s.probability?.proven === false],
  "event-open": ["Event out of budget", (s) => s.event?.status === "budget"],
  skipped: ["Skipped or failed", (s) => s.reasons.length > 0],
}));
const COLUMNS = [
  { key: "setup", name: "Setup", value: (s) => s.setup, style: "name" },
  { key: "line", name: "Line", value: (s) => s.line, style: "number" },
  { key: "source", name: "Source", value: (s) => s.source, style: "text" },
  { key: "mode", name: "Mode, or best found", value: (s) => s.best, show: (s) => shown(s.best), style: "text" },
  { key: "status", name: "Status", value: (s) => (s.kind ? `${s.status}, ${s.kind}` : s.status) },
  { key: "u", name: "u", value: (s) => s.u, show: (s) => s.u?.toFixed(2), style: "number" },
  {
    key: "states", name: "States (floor)", value: (s) => s.states, style: "number",
    show: (s) => (s.states === null ? null : `${s.states.toLocaleString("en")}${s.cut_off ? " spent" : ""}`),
  },
  {
    key: "errors", name: "Beams that err", show: erringBeams, style: "count",
    // Among equal counts of certain errors, the unknown ones rank above those that are known to be right.
    value: (s) => (s.beams.length ? beamsWhere(s, true) + beamsWhere(s, null) / (s.beams.length + 1) : null),
  },
];
if (sentences.some((s) => s.probability)) {
  COLUMNS.push({
    key: "probability", name: "Probability", value: (s) => s.probability?.low ?? null, show: (s) => s.probability?.range, style: "number",
  });
}
if (sentences.some((s) => s.event)) {
  COLUMNS.push({
    key: "event", name: "Event", value: (s) => s.event?.chance ?? null, show: (s) => s.event?.estimate || s.event?.range, style: "number",
  });
}

// A number finds its line first, and then the texts that hold it.
function matching(candidates, query) {
  const line = Number(/^(?:line\s*|#)?(\d+)$/.exec(query)?.[1]);
  return [
    ...candidates.filter((s) => s.line === line),
    ...candidates.filter((s) => s.line !== line && s.searchable.includes(query)),
  ];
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

// It names the sentence alone, so that no filter or section stands in its way.
function copyLink(sentence) {
  const link = element("a", "copy", "Copy link");
  link.href = addressOf({ open: [placeOf(sentence)] });
  link.ariaLive = "polite";
  link.onblur = () => { link.textContent = "Copy link"; };
  link.onclick = async (event) => {
    event.preventDefault();
    try {
      await navigator.clipboard.writeText(link.href);
      link.textContent = "Copied";
    } catch {
      prompt("Copy this link:", link.href); // a page that is served without HTTPS has no clipboard
    }
  };
  return link;
}

function showDetail(row, sentence, open) {
  if (row.ariaExpanded === "true") row.nextSibling.remove();
  row.ariaExpanded = String(open);
  if (!open) return;
  const cell = element("td", "", detail(sentence, readView().beside, (beside) => {
    setView({ beside });
    for (const [each, itsRow] of rows) showDetail(itsRow, each, itsRow.ariaExpanded === "true");
    updateLinks();
    row.nextSibling.querySelector(".beside").focus();
  }));
  cell.colSpan = COLUMNS.length + 1;
  row.after(element("tr", "detail", cell));
}

function sentenceRow(sentence, page) {
  const contents = COLUMNS.map((column) => (column.show ?? column.value)(sentence));
  const row = element("tr", "sentence",
    cells("td", COLUMNS.map(({ name, style }) => [name, style]), contents), element("td", "link", copyLink(sentence)));
  // The rows stay in place, and so do the focus and any selected text.
  function toggle() {
    showDetail(row, sentence, row.ariaExpanded !== "true");
    const open = [...rows].filter(([, each]) => each.ariaExpanded === "true").map(([each]) => placeOf(each));
    setView({ page: page > 1 && page, open });
    updateLinks();
  }
  row.tabIndex = 0;
  // The click that ends a selection is not meant to open the row.
  row.onclick = (event) => { if (!event.target.closest("a") && getSelection().isCollapsed) toggle(); };
  row.onkeydown = (event) => { if (event.key === "Enter" && event.target === row) toggle(); };
  return row;
}

let rows = new Map(); // those on the screen, by sentence

function render() {
  const view = readView();
  const filter = FILTERS.has(view.filter) ? view.filter : "";
  const candidates = sentences.filter((s) => (!view.setup || s.setup === view.setup) && FILTERS.get(filter)[1](s));
  const found = sorted(matching(candidates, view.query.trim().toLowerCase()), view.order);
  const open = view.open.map((place) => found.find((s) => isAt(s, place)));
  const asked = open[0] ? Math.floor(found.indexOf(open[0]) / PAGE_SIZE) + 1 : Number.parseInt(view.page, 10) || 1;
  const page = Math.max(1, Math.min(asked, Math.ceil(found.length / PAGE_SIZE)));
  const [start, end] = [(page - 1) * PAGE_SIZE, Math.min(found.length, page * PAGE_SIZE)];
  rows = new Map(found.slice(start, end).map((s) => [s, sentenceRow(s, page)]));
  byId("browser").tBodies[0].replaceChildren(...rows.values());
  for (const [sentence, row] of rows) showDetail(row, sentence, open.includes(sentence));

  [byId("setup").value, byId("kind").value] = [view.setup, filter];
  if (byId("query").value !== view.query) byId("query").value = view.query;
  byId("count").textContent = found.length ? `${start + 1}–${end} of ${found.length}` : "No sentence matches";
  byId("not-found").hidden = open.every((sentence) => rows.has(sentence));
  // A button that is disabled outright would drop the keyboard's focus.
  for (const [id, target, exists] of [["previous", page - 1, page > 1], ["next", page + 1, end < found.length]]) {
    byId(id).ariaDisabled = String(!exists);
    byId(id).onclick = () => { if (exists) change({ page: target > 1 && target }); };
  }
  updateLinks();
}

function change(fields, replace = false) {
  setView({ page: "", open: [], ...fields }, replace);
  render();
}

// A link to a part of the page keeps the view.
function updateLinks() {
  const view = readView();
  for (const [link, at] of links) link.href = addressOf({ ...view, at });
}

// Goes to what the address names: a part of the page, the open sentence, or else the list of sentences.
function arrive() {
  render();
  if (!location.hash) return;
  const at = readView().at || "sentences";
  const target = (at === "sentences" && document.querySelector('.sentence[aria-expanded="true"]')) || byId(at);
  if (!target) return;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

const links = [...document.querySelectorAll('a[href^="#"]')].map((link) => [link, link.getAttribute("href").slice(1)]);
const headings = COLUMNS.map(({ key, name, style }) => {
  const heading = element("th", style, element("button", "", name));
  heading.onclick = () => change({ order: readView().order === key ? `-${key}` : key });
  return heading;
});
byId("browser").tHead.rows[0].append(...headings, element("th", "link"));
byId("kind").append(...[...FILTERS].map(([key, [name]]) => new Option(name, key)));
byId("kind").onchange = (event) => change({ filter: event.target.value });
byId("setup").onchange = (event) => change({ setup: event.target.value });
// Typing makes one entry in the history, not one for each letter.
byId("query").oninput = (event) => change({ query: event.target.value }, Boolean(readView().query && event.target.value));
// A click on the link to the present address changes nothing, so no event would lead to its target.
for (const [link] of links) {
  link.onclick = (event) => {
    if (link.hash !== location.hash) return;
    event.preventDefault();
    arrive();
  };
}
addEventListener("hashchange", arrive);
addEventListener("load", arrive); // by now the figures have their heights
render();
