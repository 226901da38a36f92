"use strict";
// Users' words reach the page only as text nodes, never as markup.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
$("data").remove();
const { pictures, labels } = data;
const PAGE = 60;
const keyOf = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();
const columnOf = new Map(labels.map((label, column) => [keyOf(label), column]));
const trustOf = new Map(data.reliability.map((row) => [row.label, row.trust]));
const percent = (share) => `${Math.round(100 * share)}%`;
const source = (picture) => `data:image/webp;base64,${picture.thumbnail}`;
const state = { view: "pictures", shown: [], at: 0, row: 0, outlined: null, asked: [], topic: null };

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Decisions

const undoable = [];
let unsaved = false;
// The browser's copy of what was decided in this page, by picture and label.
let remembered = new Map();
try {
  remembered = new Map(JSON.parse(localStorage.getItem(data.key)));
} catch {} // A browser may refuse storage to a local file.

for (const picture of pictures) {
  picture.scores = atob(picture.scores);
  picture.decisions = new Map([
    ...picture.accepted.map((label) => [label, "accepted"]),
    ...picture.rejected.map((label) => [label, "rejected"]),
  ]);
  // A decision that has reached the file is forgotten, or it would undo a later change there.
  const pending = (remembered.get(picture.key) ?? []).filter(([label]) => !isOwn(picture, label));
  if (remembered.has(picture.key)) remembered.set(picture.key, pending);
  for (const [label, decision] of pending) picture.decisions.set(label, decision);
}
remember();

function remember() {
  try {
    localStorage.setItem(data.key, JSON.stringify([...remembered]));
  } catch {}
}

function isOwn(picture, label) {
  return picture.own.some((own) => keyOf(own) === keyOf(label));
}

function score(picture, column) {
  return (picture.scores.charCodeAt(column) / 255) ** 4;
}

function record(picture, label, decision) {
  picture.decisions.set(label, decision);
  remembered.set(picture.key, [...picture.decisions]);
  unsaved = true;
  remember();
}

function decide(label, decision) {
  const picture = state.shown[state.at];
  undoable.push([picture, label, picture.decisions.get(label) ?? null]);
  record(picture, label, decision);
}

function undo() {
  if (!undoable.length) return;
  const [picture, label, earlier] = undoable.pop();
  record(picture, label, earlier);
  if (!state.shown.includes(picture)) state.shown.unshift(picture);
  const row = candidates(picture).findIndex(([name]) => name === label);
  choose(state.shown.indexOf(picture), Math.max(row, 0));
}

// What was searched for comes first, then the suggestions, then anything else that was decided.
function candidates(picture) {
  const exact = new Map(picture.suggestions);
  const decided = [...picture.decisions].filter(([, made]) => made).map(([label]) => label);
  const names = new Set([...state.asked.map((column) => labels[column]), ...exact.keys(), ...decided]);
  return [...names].filter((label) => !isOwn(picture, label)).map((label) => {
    const column = columnOf.get(keyOf(label));
    return [label, exact.get(label) ?? (column === undefined ? null : score(picture, column))];
  });
}

function save() {
  // The apostrophe keeps a spreadsheet from running the text, and mmtopics takes it off again.
  const cell = (text) => `"${text.replace(/^(?=[=+\-@'])/, "'").replaceAll('"', '""')}"`;
  const lines = ["file,id,label,decision,sha256"];
  for (const picture of pictures) {
    for (const [label, decision] of [...picture.own.map((own) => [own, "kept"]), ...picture.decisions]) {
      if (decision) lines.push([picture.file, picture.id, label, decision, picture.sha256].map(cell).join(","));
    }
  }
  const file = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: "review.csv" }).click();
  unsaved = false;
  drawTally();
}

// Choosing pictures

const FILTERS = {
  all: () => true,
  bare: (picture) => !picture.own.length,
  keyworded: (picture) => picture.own.length,
  open: (picture) => picture.suggestions.some(([label]) => !picture.decisions.get(label)),
};

// The longest run of words that is a label wins. Other words must be in the name or the keywords.
function parse(query) {
  const words = keyOf(query).split(" ").filter(Boolean);
  const columns = [], others = [];
  while (words.length) {
    const find = (n) => [words.slice(0, n).join(" ")].flatMap((run) => [run, run.replace(/[,;]$/, "")])
      .map((run) => columnOf.get(run)).find((column) => column !== undefined);
    let length = words.length;
    while (length && find(length) === undefined) length--;
    if (length) columns.push(find(length));
    else others.push(words[0]);
    words.splice(0, length || 1);
  }
  return [columns, others];
}

function ranked(among, value) {
  return among.map((picture) => [value(picture), picture]).sort((a, b) => b[0] - a[0]).map(([, one]) => one);
}

const topicScore = (topic) => (picture) =>
  topic.reduce((sum, [column, share]) => sum + share * score(picture, column), 0);

function select() {
  const [columns, others] = parse($("search").value);
  const named = (picture) => others.every((word) => keyOf([picture.id, ...picture.own].join(" ")).includes(word));
  let shown = pictures.filter(FILTERS[$("filter").value]).filter(named);
  if (state.topic) shown = ranked(shown, topicScore(state.topic));
  if (columns.length) {
    shown = ranked(shown, (picture) => columns.reduce((all, column) => all * score(picture, column), 1));
  }
  const order = columns.length ? columns : (state.topic ?? []).slice(0, 4).map(([column]) => column);
  $("found").textContent = `${shown.length.toLocaleString("en")} shown` +
    (order.length ? `, best first for ${order.map((column) => labels[column]).join(" + ")}` : "") +
    (others.length ? `; no label is called “${others.join(" ")}”, so names were searched` : "");
  Object.assign(state, { shown, asked: columns });
  show("pictures");
  choose(0);
}

function choose(at, row = null) {
  state.at = Math.max(0, Math.min(at, state.shown.length - 1));
  const rows = state.shown.length ? candidates(state.shown[state.at]) : [];
  const asked = state.asked.map((column) => labels[column]);
  state.nAsked = rows.filter(([label]) => asked.includes(label)).length;
  // Where a picture already has what was searched for, a sweep must not decide another label.
  const none = row === null && asked.length && !state.nAsked;
  state.row = none ? -1 : Math.max(0, Math.min(row ?? 0, rows.length - 1));
  // A picture is first shown whole, unless a label was searched for.
  state.outlined = none ? asked[0] : row !== null || asked.length ? rows[state.row]?.[0] : null;
  draw();
}

// Drawing

function draw() {
  const start = state.at - (state.at % PAGE), count = state.shown.length;
  const cards = state.shown.slice(start, start + PAGE).map((picture, n) => card(picture, start + n));
  const focused = $("grid").contains(document.activeElement);
  if (cards.length !== $("grid").children.length || cards.some((one, n) => one !== $("grid").children[n])) {
    $("grid").replaceChildren(...cards);
  }
  cards[state.at - start]?.scrollIntoView({ block: "nearest" });
  if (focused) cards[state.at - start]?.focus();
  $("place").textContent = count ? `${start + 1}–${Math.min(start + PAGE, count)}` : "";
  $("previous").disabled = !start;
  $("next").disabled = start + PAGE >= count;
  $("detail").hidden = !count;
  if (count) drawDetail(state.shown[state.at]);
  drawTally();
}

function card(picture, at) {
  picture.card ??= make("button", { className: "card", title: picture.id },
    make("img", { src: source(picture), alt: picture.id }), make("div"));
  const words = candidates(picture).map(([label, chance]) => {
    const className = picture.decisions.get(label) ?? (chance < 0.5 ? "quiet" : "");
    return make("span", { className }, chance === null ? label : `${label} ${percent(chance)}`);
  });
  const own = picture.own.map((label) => make("span", { className: "kept" }, label));
  picture.card.lastChild.replaceChildren(picture.video ? "▶ " : "", ...own, ...words);
  return Object.assign(picture.card, { onclick: () => choose(at), ariaCurrent: at === state.at ? "true" : null });
}

function drawDetail(picture) {
  $("name").textContent = picture.id;
  $("unfamiliar").hidden = !picture.unfamiliar;
  Object.assign($("large"), { src: source(picture), alt: picture.id });
  const outline = (label) => () => {
    state.outlined = state.outlined === label ? null : label;
    drawOverlay(picture);
  };
  $("own").replaceChildren(...picture.own.map((label) =>
    make("button", { className: "kept", title: "Already a keyword", onclick: outline(label) }, label)));
  $("suggestions").replaceChildren(...candidates(picture).map(([label, chance], row) => {
    const made = picture.decisions.get(label), trust = trustOf.get(label) ?? "";
    const button = (decision, sign, verb) => make("button", {
      title: verb, ariaLabel: `${verb} ${label}`, ariaPressed: String(made === decision),
      onclick() {
        decide(label, made === decision ? null : decision);
        choose(state.at, row);
      },
    }, sign);
    return make("li", { ariaCurrent: row === state.row ? "true" : null },
      make("button", { className: `link ${made ?? ""}`, onclick: () => choose(state.at, row) }, label),
      make("progress", { value: chance ?? 0, ariaLabel: "Confidence" }),
      make("span", {}, chance === null ? "" : percent(chance)),
      make("span", { className: `trust ${trust}`, title: "How far this label can be trusted" }, trust),
      button("accepted", "✓", "Accept"), button("rejected", "✗", "Reject"));
  }));
  drawOverlay(picture);
}

function drawOverlay({ regions }) {
  const canvas = $("overlay"), map = regions?.maps[columnOf.get(keyOf(state.outlined ?? ""))];
  canvas.hidden = !map;
  $("where").textContent = !regions ? "" : !state.outlined ? "Choose a label to see where it is."
    : map ? `The bright regions speak most for ${state.outlined}.` : `No region stands out for ${state.outlined}.`;
  if (!map) return;
  Object.assign(canvas, { width: regions.columns, height: map.length / regions.columns });
  const pen = canvas.getContext("2d");
  [...map].forEach((digit, n) => {
    pen.fillStyle = `rgb(0 0 0 / ${0.8 * (1 - digit / 9)})`;
    pen.fillRect(n % regions.columns, Math.floor(n / regions.columns), 1, 1);
  });
}

function drawTally() {
  const made = { accepted: 0, rejected: 0 };
  for (const picture of pictures) for (const one of picture.decisions.values()) if (one) made[one]++;
  $("tally").textContent = `${made.accepted} accepted, ${made.rejected} rejected${unsaved ? ", not saved" : ""}`;
}

function table(headings, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, line("th", headings), ...rows.map((cells) => line("td", cells)));
}

function searchFor(query, topic = null) {
  return () => {
    [$("search").value, state.topic] = [query, topic];
    select();
  };
}

const VIEWS = {
  topics() {
    const mass = (topic) => topic.reduce((sum, [, share]) => sum + share, 0);
    return [...data.topics].sort((a, b) => mass(b) - mass(a)).map((topic) => {
      const words = topic.filter(([, share], n) => !n || share >= 0.02)
        .map(([column, share]) => `${labels[column]} ${percent(share)}`);
      const best = ranked(pictures, topicScore(topic)).slice(0, 8);
      return make("div", { className: "topic" },
        make("button", { className: "link", onclick: searchFor("", topic) }, words.join(" · ")),
        make("div", {}, ...best.map((one) => make("img", { src: source(one), alt: one.id, loading: "lazy" }))));
    });
  },
  labels() {
    const link = (label) => make("button", { className: "link", onclick: searchFor(label) }, label);
    if (!data.reliability.length) {
      return [make("p", { className: "quiet" }, "Only an m3lda+ model measures how reliable its labels are."),
        table(["Label", "Examples"], labels.map((label, n) => [link(label), data.examples[n]]))];
    }
    const order = ["high", "medium", "low", "unknown"];
    const rows = [...data.reliability].sort((a, b) =>
      order.indexOf(a.trust) - order.indexOf(b.trust) || b.average_precision - a.average_precision);
    return [
      make("p", { className: "quiet" }, "Measured on keyworded pictures that were held out of training. " +
        "Suggested: those that scored 50% or more. Right: those of them that have the label."),
      table(["Label", "Trust", "Examples", "Suggested", "Right", "Average precision"], rows.map((row) => [
        link(row.label), make("span", { className: `trust ${row.trust}` }, row.trust),
        row.examples, row.suggested, row.right, row.average_precision.toFixed(2)])),
    ];
  },
  skipped: () => [data.skipped.length ? table(["File", "Reason"], data.skipped) : "Every file was read."],
};

function show(view) {
  state.view = view;
  if (!$(view).hasChildNodes()) $(view).append(...VIEWS[view]());
  for (const button of document.querySelectorAll("nav button")) {
    $(button.dataset.view).hidden = button.dataset.view !== view;
    button.ariaCurrent = button.dataset.view === view ? "page" : null;
  }
}

// Input

// In a search, one decision moves on to the next picture, so that a label can be swept quickly.
function decideAndMove(decision) {
  const rows = state.shown.length ? candidates(state.shown[state.at]) : [];
  if (rows[state.row]) decide(rows[state.row][0], decision);
  const swept = state.row === state.nAsked - 1 || state.row >= rows.length - 1;
  if (swept && state.at + 1 < state.shown.length) choose(state.at + 1);
  else choose(state.at, state.row + 1);
}

const KEYS = {
  arrowleft: () => choose(state.at - 1),
  arrowright: () => choose(state.at + 1),
  arrowup: () => choose(state.at, state.row - 1),
  arrowdown: () => choose(state.at, state.row + (state.outlined ? 1 : 0)),
  pageup: () => choose(state.at - (state.at % PAGE) - PAGE),
  pagedown: () => choose(state.at - (state.at % PAGE) + PAGE),
  a: () => decideAndMove("accepted"),
  r: () => decideAndMove("rejected"),
  u: undo,
  s: save,
  "/": () => $("search").select(),
};

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target !== $("add"))) event.target.blur();
    return;
  }
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  if (state.view !== "pictures" && !"s/".includes(event.key)) return;
  event.preventDefault();
  action();
});
$("add").onkeydown = (event) => {
  const typed = $("add").value.trim();
  if (event.key !== "Enter" || !typed) return;
  const label = labels[columnOf.get(keyOf(typed))] ?? typed;
  if (!isOwn(state.shown[state.at], label)) decide(label, "accepted");
  $("add").value = "";
  $("add").blur();
  draw();
};
$("search").oninput = () => searchFor($("search").value)();
$("filter").onchange = () => {
  select();
  $("filter").blur();
};
$("previous").onclick = KEYS.pageup;
$("next").onclick = KEYS.pagedown;
$("save").onclick = save;
$("large").onload = ({ target }) => {
  target.style.width = `min(408px, ${(42 * target.naturalWidth) / target.naturalHeight}vh)`;
};
for (const button of document.querySelectorAll("nav button")) button.onclick = () => show(button.dataset.view);
window.onbeforeunload = (event) => {
  if (unsaved) event.preventDefault();
};

$("vocabulary").append(...labels.map((value) => make("option", { value })));
$("filter").value = pictures.some(FILTERS.bare) ? "bare" : "all";
select();
