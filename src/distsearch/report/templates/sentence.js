// One sentence of one setup: its data, and what it shows when it is open.

const sentences = JSON.parse(byId("data").textContent).map((entry) => ({
  ...entry,
  best: entry.texts[entry.best],
  outputs: new Map(entry.outputs.map(([text, search, unproven]) => [search, { text: entry.texts[text], unproven }])),
  list: entry.list.map(([text, score, beams]) => ({ text: entry.texts[text], score, beams })),
  beams: entry.beams.map(([size, text, score, mass, error, fork, loss]) => (
    { size, text: entry.texts[text], score, mass, error, fork, loss })),
  ...Object.fromEntries(["draws", "mbr", "probable", "witnesses"].map((name) => (
    [name, (entry[name] ?? []).map(([text, ...numbers]) => [entry.texts[text], ...numbers])]))),
  probability: entry.probability && {
    low: entry.probability[0], range: entry.probability[1], proven: entry.probability[2], ranks: entry.probability[3] },
  event: entry.event && { chance: entry.event[0], estimate: entry.event[1], range: entry.event[2], status: entry.event[3] },
  searchable: [entry.source, ...entry.references, ...entry.texts].join("\n").toLowerCase(),
}));

const TEXT = ["Text", "text"];
const number = (heading) => [heading, "number"];
const rank = (place, proven) => (place < proven ? place + 1 : `${place + 1}?`);

// The beam's output, marked from the first word in which it differs from the best output.
function forked(beam, best) {
  if (beam.fork === null || !beam.text) return shown(beam.text);
  const words = beam.text.split(/(\s+)/);
  const theirs = best.split(/(\s+)/);
  const at = words.findIndex((word, place) => word !== theirs[place]);
  if (at < 0) return [beam.text, element("mark", "", beam.text === best ? " (other tokens)" : " (stops here)")];
  return [words.slice(0, at).join(""), element("mark", "", words.slice(at).join(""))];
}

// The best output, with the token marked at which a beam lost it. `start` and `end` count code points.
function lostAt(best, token, start, end) {
  const letters = [...best];
  const marked = letters.slice(start, end).join("") || (token === null ? "(end)" : "␣");
  return element("div", "lost",
    letters.slice(0, start).join(""), element("mark", "", marked), letters.slice(end).join(""));
}

function result(beam, sentence) {
  const target = sentence.status === "proven" ? "the mode" : "the best found";
  if (sentence.status === "no output exists") return sentence.status;
  if (beam.error === null) return "unknown";
  if (beam.loss) {
    const [step, token, margin, start, end] = beam.loss;
    const named = token === null ? "the end of the sentence" : token.trim() ? `“${token}”` : "a blank token";
    const below = margin < 0.005 ? "less than 0.01" : margin.toFixed(2);
    const told = `error: lost ${target} at step ${step}, ${named}, ${below} below its last entry`;
    return [told, lostAt(sentence.best, token, start, end)];
  }
  if (beam.error) return beam.fork === null ? "search error" : `error: differs from ${target} at token ${beam.fork}`;
  return beam.fork === null ? "found the mode" : "ties with the mode";
}

// Each search's output beside another setup's. An outside system has one output, which stands beside them all.
function sideBySide(sentence, beside, choose) {
  const others = sentences.filter((s) => s !== sentence && s.line === sentence.line && s.source === sentence.source);
  if (!others.length) return [];
  const other = others.find((s) => s.setup === beside) ?? others[0];
  const pair = [sentence, other];
  const searches = new Set(pair.flatMap((s) => [...s.outputs.keys()]));
  if (searches.size > 1) searches.delete("given");
  const menu = element("select", "beside", others.map((s) => new Option(s.setup, s.setup, false, s === other)));
  menu.ariaLabel = "The setup to compare with";
  menu.onchange = () => choose(menu.value);
  const cell = (output) => output && [shown(output.text), output.unproven ? element("small", "", "unproven") : ""];
  const rows = [...searches].map((search) => (
    [search, ...pair.map((s) => cell(s.outputs.get(search) ?? s.outputs.get("given")))]));
  const columns = [["Search", "search"], ...pair.map((s) => [s.setup, "text"])];
  return table(["Beside ", others.length > 1 ? menu : other.setup], columns, rows, "pair");
}

function detail(s, beside, choose) {
  const inBeams = (content) => (s.beams.length ? [content] : []);
  return [
    s.reasons.map((reason) => element("p", "caution", reason)),
    table("The line's own", [["Name", "search"], TEXT], (s.own ?? []).map(([name, text]) => [name, shown(text)])),
    table("References", [number("#"), TEXT, number("Score")],
      s.references.map((text, place) => [place + 1, shown(text), s.scores[place + 1]?.toFixed(4)])),
    sideBySide(s, beside, choose),
    table("Beams", [number("Beam"), ["Best output", "text"], number("Score"), number("Mass"), ["Result", "text"]],
      s.beams.map((beam) => [beam.size, forked(beam, s.best), beam.score?.toFixed(4), beam.mass, result(beam, s)]),
      "beams"),
    table(`Exact list (ranks proven: ${s.proven})`,
      [number("Rank"), TEXT, number("Score"), ...inBeams(["In the list of beam", ""])],
      s.list.map((entry, place) => [
        rank(place, s.proven), shown(entry.text), entry.score.toFixed(4),
        ...inBeams(entry.beams.join(", ") || "none")])),
    table(`MBR ${s.mbr[0]?.[3]}, by mean chrF`, [number("Count"), TEXT, number("Mean chrF")],
      s.mbr.map(([text, score, count]) => [count, shown(text), score.toFixed(2)])),
    table(`Draws ${s.draws[0]?.[3]}, by score`, [number("Count"), TEXT, number("Score")],
      s.draws.map(([text, score, count]) => [count, shown(text), score.toFixed(4)])),
    table(`Likeliest texts found, of a total probability of ${s.probability?.range} (ranks proven: ${s.probability?.ranks})`,
      [number("Rank"), TEXT, number("Probability found")],
      s.probable.map(([text, probability], place) => [
        rank(place, s.probability.ranks), shown(text), probability.toPrecision(4)])),
    s.event ? element("p", "", `The event's chance is ${s.event.estimate && `${s.event.estimate}, and `}surely ${s.event.range} (${s.event.status}).`) : [],
    table("Likeliest witnesses found", [TEXT, number("Probability")],
      s.witnesses.map(([text, probability]) => [shown(text), probability.toPrecision(4)])),
  ].flat();
}
