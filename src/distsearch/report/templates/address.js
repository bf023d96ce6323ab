// The address is the only place that holds the view: controls change the address, and the browser reads it.
// Each open sentence is a `line` and the setup that it is `of`. `at` is the part of the page to go to.

const FIELDS = ["setup", "filter", "query", "order", "page", "beside", "at"];

function readView() {
  const text = location.hash.slice(1);
  const given = new URLSearchParams(text.includes("=") ? text : `at=${text}`);
  const open = given.getAll("line").map((line, place) => ({ line, of: given.getAll("of")[place] ?? "" }));
  return { ...Object.fromEntries(FIELDS.map((field) => [field, given.get(field) ?? ""])), open };
}

function addressOf(view) {
  const given = [
    ...view.open.flatMap(({ line, of }) => [["line", line], ["of", of]]),
    ...FIELDS.filter((field) => view[field]).map((field) => [field, view[field]]),
  ];
  return `#${given.length > (view.at ? 1 : 0) ? new URLSearchParams(given) : view.at || "sentences"}`;
}

function setView(fields, replace = false) {
  const address = addressOf({ ...readView(), at: "", ...fields });
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address);
}

const placeOf = (sentence) => ({ line: String(sentence.line), of: sentence.setup });
const isAt = (sentence, { line, of }) => String(sentence.line) === line && (!of || sentence.setup === of);
