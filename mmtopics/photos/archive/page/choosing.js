// Where the cursor is, which pictures are selected, and which labels are offered for them.

const PAGE = 60, MOST_SHARED_ROWS = 12;
const state = {
  view: "pictures",
  shown: [],
  // The cursor: a picture among those shown, and a row of its labels, or -1 for none.
  at: 0,
  row: 0,
  // The labels that were searched for, or the topic that was chosen.
  asked: [],
  topic: null,
  selected: new Set(),
  // Labels that a click has cleared, by key. Their rows stay until the cursor leaves the picture.
  lingering: new Map(),
  // The label whose regions are lit, a message about the last step, and a question about it.
  outlined: null,
  notice: "",
  question: null,
};

// The pictures that a decision applies to.
function targets() {
  return state.selected.size ? [...state.selected] : state.shown.slice(state.at, state.at + 1);
}

// What was searched for comes first, then the suggestions, then anything else that was decided.
function labelsOf(picture) {
  const decided = (key) => verdictOn(picture, key) ? decisionOn(picture, key).label : null;
  const lingering = (key) => picture === state.shown[state.at] ? state.lingering.get(key) : null;
  const others = decidedKeys(picture).map((key) => decided(key) ?? lingering(key)).filter(Boolean);
  return distinct([...state.asked, ...picture.suggestions.map(([label]) => label), ...others])
    .filter((label) => !isOwn(picture, label)).map((label) => decided(keyOf(label)) ?? label);
}

// The labels that can be decided now. For a selection, those offered on most of its pictures.
function rows() {
  const chosen = targets();
  if (!state.selected.size) return chosen.flatMap(labelsOf);
  const counts = new Map(), added = [];
  for (const picture of chosen) {
    for (const [label] of picture.suggestions) counts.set(label, (counts.get(label) ?? 0) + 1);
    for (const one of decisionsOf(picture)) if (!one.inFile && one.verdict !== "cleared") added.push(one.label);
  }
  const commonest = ranked([...counts.keys()], (label) => counts.get(label)).slice(0, MOST_SHARED_ROWS);
  return distinct([...state.asked, ...commonest, ...added]);
}

// The cursor

const isAsked = (label) => state.asked.some((one) => isSame(one, label));

// In a search, only the labels that were searched for count, so that one can be swept quickly.
function firstOpenRow(picture, from = 0, isSweep = state.asked.length > 0) {
  return labelsOf(picture).findIndex((label, row) => row >= from && isOpen(picture, label) && (!isSweep || isAsked(label)));
}

function moveTo(at, row = null, notice = "") {
  const before = state.shown[state.at];
  state.at = Math.max(0, Math.min(at, state.shown.length - 1));
  if (state.shown[state.at] !== before) state.lingering.clear();
  const picture = state.shown[state.at], names = rows();
  if (row !== null) {
    state.row = Math.min(row, names.length - 1);
  } else if (picture && !state.selected.size && firstOpenRow(picture) >= 0) {
    state.row = firstOpenRow(picture);
  } else {
    // Where a picture already has what was searched for, a sweep must not decide another label.
    state.row = names.length && (!state.asked.length || isAsked(names[0])) ? 0 : -1;
  }
  // A picture is first shown whole, unless a label was searched for.
  state.outlined = (row !== null || state.asked.length ? names[state.row] ?? state.asked[0] : null) ?? null;
  Object.assign(state, { notice, question: null });
  draw(picture !== before || row === null);
}

// Go to the first picture from `start` on that has something undecided, or else stop at `last`.
function moveToOpen(start, last) {
  const isWaiting = (picture) => firstOpenRow(picture) >= 0;
  const next = state.shown.findIndex((picture, at) => at >= start && isWaiting(picture));
  if (next >= 0) return moveTo(next);
  const skipped = state.shown.filter(isWaiting).length;
  moveTo(last, -1, skipped ? `That was the last. ${skipped} before it are undecided.` : "Nothing shown is left to decide.");
}

// A review that has begun resumes. Otherwise the best match comes first.
function startOn(shown, asked) {
  Object.assign(state, { shown, asked, selected: new Set(), lingering: new Map() });
  show("pictures");
  const hasBegun = shown.some((picture) => (asked.length ? asked : labelsOf(picture)).some((label) => verdictOn(picture, label)));
  if (hasBegun) moveToOpen(0, 0);
  else moveTo(0);
}

// Selecting

function setSelected(chosen, isSelected, at = state.at) {
  for (const picture of chosen) state.selected[isSelected ? "add" : "delete"](picture);
  moveTo(at);
}

// With `asRange`, every picture from the cursor to this one is selected.
function toggleSelected(at, asRange = false) {
  const picture = state.shown[at];
  if (asRange) setSelected(state.shown.slice(Math.min(at, state.at), Math.max(at, state.at) + 1), true, at);
  else if (picture) setSelected([picture], !state.selected.has(picture), at);
}

function pageOfCursor() {
  const start = state.at - (state.at % PAGE);
  return [start, state.shown.slice(start, start + PAGE)];
}
