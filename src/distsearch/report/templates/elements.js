"use strict";
// Building the page's parts. Users' text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, style, ...children) {
  const made = document.createElement(tag);
  if (style) made.className = style;
  made.append(...children.flat().map((child) => child ?? "–"));
  return made;
}

const shown = (text) => (text === "" ? element("i", "muted", "empty") : text);

// `columns` holds each one's heading and style. A narrow screen shows a cell's heading beside it, from its label.
function cells(tag, columns, contents) {
  return contents.map((content, place) => {
    const [heading, style] = columns[place];
    const cell = element(tag, style, content);
    cell.dataset.label = heading;
    return cell;
  });
}

function table(title, columns, rows, style = "") {
  if (!rows.length) return [];
  const head = element("thead", "", element("tr", "", cells("th", columns, columns.map(([heading]) => heading))));
  const body = element("tbody", "", rows.map((row) => element("tr", "", cells("td", columns, row))));
  return [element("h4", "", title), element("table", style, head, body)];
}
