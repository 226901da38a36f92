// The Pictures view. Users' words reach the page only as text nodes, never as markup.

const MOST_IN_MOSAIC = 12;
const trustOf = new Map(data.reliability.map((row) => [keyOf(row.label), row]));
const source = (picture) => `data:image/webp;base64,${picture.thumbnail}`;
// Isolated, so that a label in Arabic or Hebrew does not reorder what stands beside it.
const shownName = (label) => make("bdi", {}, levelsOf(label).join(" › "));
const percent = (share) => share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
// Rounded down, so that a label that just misses a level of trust does not seem to reach it.
const leastRight = (held) => `${Math.floor(100 * held.least)}%`;
const scrolls = (element) => element.scrollHeight > element.clientHeight;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Null for a label that the model does not know.
function chanceOf(picture, label) {
  const column = columnOf.get(keyOf(label));
  const exact = picture.suggestions.find(([name]) => isSame(name, label))?.[1];
  return column === undefined ? null : exact ?? score(picture, column);
}

// Whether the label stands in the sidecar, although nobody has reviewed it.
function isWritten(picture, label) {
  return picture.written.some((name) => isSame(name, label));
}

// With `follow`, the sheet scrolls to the cursor. A decision alone never scrolls it.
function draw(follow = false) {
  const [start, onPage] = pageOfCursor(), count = state.shown.length;
  const tiles = onPage.map((picture, n) => tile(picture, start + n));
  const hadFocus = document.activeElement.matches(".card");
  if (tiles.length !== $("grid").children.length || tiles.some((one, n) => one !== $("grid").children[n])) {
    $("grid").replaceChildren(...tiles);
  }
  const current = tiles[state.at - start];
  if (follow && scrolls($("sheet"))) current?.scrollIntoView({ block: "nearest" });
  if (hadFocus) current?.firstChild.focus({ preventScroll: true });
  $("place").textContent = count ? `${start + 1}–${start + onPage.length}` : "";
  $("previous").disabled = !start;
  $("next").disabled = start + PAGE >= count;
  $("select-none").disabled = !state.selected.size;
  $("detail").hidden = !count;
  if (count) drawDetail(state.shown[state.at]);
  if (follow && scrolls($("detail"))) {
    $("detail").scrollTop = 0;
    revealRow();
  }
  drawTally();
  drawQuestion();
}

// Draw what other tabs have stored. The cursor keeps its label, although the rows may change.
function redraw() {
  const label = rows()[state.row];
  recall();
  state.row = label ? rows().findIndex((name) => isSame(name, label)) : -1;
  drawStrays();
  draw();
}

function revealRow() {
  $("suggestions").children[state.row]?.scrollIntoView({ block: "nearest" });
}

function tile(picture, at) {
  picture.tile ??= make("div", { className: "tile" },
    make("button", { className: "card", title: picture.id },
      make("img", { src: source(picture), alt: picture.id }), make("div")),
    make("input", { type: "checkbox", ariaLabel: `Select ${picture.id}` }));
  const [card, box] = picture.tile.children;
  const own = picture.own.map((label) => make("span", { className: "kept" }, make("bdi", {}, label)));
  const offered = labelsOf(picture).flatMap((label) => {
    const chance = chanceOf(picture, label), verdict = verdictOn(picture, label), written = isWritten(picture, label);
    const isLikely = chance !== null && chance >= data.leastScore;
    if (!(isLikely || verdict || written)) return [];
    const className = `${verdict ?? (chance < 0.5 ? "quiet" : "")} ${written ? "written" : ""}`;
    return make("span", { className }, shownName(label), isLikely ? ` ${percent(chance)}` : "");
  });
  card.lastChild.replaceChildren(picture.video ? "▶ " : "", ...own, ...offered);
  card.ariaCurrent = at === state.at ? "true" : null;
  card.onclick = (event) => {
    if (event.shiftKey || event.ctrlKey || event.metaKey || state.selected.size) return toggleSelected(at, event.shiftKey);
    moveTo(at);
    $("detail").scrollIntoView({ block: "nearest" }); // In a narrow window it lies above the sheet.
  };
  box.checked = state.selected.has(picture);
  box.onclick = (event) => toggleSelected(at, event.shiftKey);
  return picture.tile;
}

function drawDetail(picture) {
  const chosen = targets(), many = state.selected.size > 0, names = rows();
  const count = `${numeral(chosen.length)} selected`;
  $("name").textContent = $("name").title = many ? `${count}: a decision applies to all` : picture.id;
  $("frame").hidden = many;
  $("mosaic").hidden = !many;
  $("mosaic").replaceChildren(...(many ? chosen.slice(-MOST_IN_MOSAIC) : [])
    .map((one) => make("img", { src: source(one), alt: one.id })));
  Object.assign($("large"), { src: source(picture), alt: picture.id });
  $("unfamiliar").hidden = many || !picture.unfamiliar;
  $("nothing").hidden = names.length > 0;
  const outline = (label) => () => {
    state.outlined = state.outlined === label ? null : label;
    drawOverlay(picture);
  };
  $("own").replaceChildren(...(many ? [] : picture.own).map((label) =>
    make("button", { className: "kept", title: "Already a keyword", dir: "auto", onclick: outline(label) }, label)));
  const buttons = () => [...$("suggestions").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  $("suggestions").replaceChildren(...names.map((label, row) => labelRow(chosen, label, row)));
  buttons()[focused]?.focus({ preventScroll: true });
  drawOverlay(many ? {} : picture);
}

function labelRow(chosen, label, row) {
  const open = chosen.filter((picture) => !isOwn(picture, label));
  const verdicts = new Set(open.map((picture) => verdictOn(picture, label)));
  const made = verdicts.size === 1 ? [...verdicts][0] : null;
  const chance = state.selected.size ? null : chanceOf(chosen[0], label);
  const button = (verdict, sign, verb) => make("button", {
    title: verb, ariaLabel: `${verb} ${label}`, ariaPressed: String(made === verdict),
    // The second half of a double click would clear the decision, or decide the next picture unseen.
    onclick(event) {
      if (event.detail !== 2) decideRow(row, made === verdict ? "cleared" : verdict, made !== verdict && isAsked(label));
    },
  }, sign);
  const remarks = state.selected.size ? selectionRemarks(chosen, label) : pictureRemarks(chosen[0], label, chance);
  return make("li", { ariaCurrent: row === state.row ? "true" : null },
    make("button", { className: `link ${made ?? ""}`, onclick: () => moveTo(state.at, row) }, shownName(label)),
    make("span", { className: "chance", title: "The chance that the label applies" }, chance === null ? "" : percent(chance)),
    button("accepted", "✓", "Accept"), button("rejected", "✗", "Reject"),
    make("small", {}, ...remarks));
}

function pictureRemarks(picture, label, chance) {
  const given = picture.given.get(keyOf(label)), held = trustOf.get(keyOf(label)), remarks = [];
  const parents = trailsInFile(picture, label)[0]?.slice(0, -1).join(" › ");
  const written = parents ? `written under ${parents}` : "written";
  const inFile = given?.inFile ? { accepted: written, deleted: "deleted since" }[given.verdict] : null;
  if (isWritten(picture, label)) remarks.push(make("span", { className: "written" }, "written, not reviewed"));
  else if (inFile) remarks.push(make("span", {}, inFile));
  // Trust is measured on scores of 50% or more, and says nothing of a lower one.
  if (held && chance >= 0.5) {
    const title = `In held-out pictures, this label was right ${counted(held.right, "time")} in ${held.suggested}.` +
      (held.trust === "unknown" ? "" : ` Allowing for luck, it is right at least ${leastRight(held)} of the time.`);
    remarks.push(make("span", { className: `trust ${held.trust}`, title }, `label's trust: ${held.trust}`));
  }
  return remarks;
}

function selectionRemarks(chosen, label) {
  const counts = {
    "have it": chosen.filter((picture) => has(picture, label)),
    "rejected": chosen.filter((picture) => verdictOn(picture, label) === "rejected"),
    "undecided": chosen.filter((picture) => isOpen(picture, label)),
  };
  return Object.entries(counts).filter(([, some]) => some.length)
    .map(([words, some]) => make("span", {}, `${numeral(some.length)} ${words}`));
}

// How much of each cell to shade for a label, row by row. Null if the label is nowhere.
function shading({ regions, mask }, column) {
  const shades = [];
  for (let n = 0; n < (mask?.runs.length ?? 0); n += 2) {
    for (let left = mask.runs[n + 1]; left; left--) shades.push(mask.runs[n] === column ? 0 : 1);
  }
  if (shades.includes(0)) return { width: mask.width, shades };
  const map = regions?.maps[column];
  return map ? { width: regions.columns, shades: [...map].map((digit) => 1 - digit / 9) } : null;
}

function drawOverlay(picture) {
  const canvas = $("overlay"), found = shading(picture, columnOf.get(keyOf(state.outlined ?? "")));
  canvas.hidden = !found;
  const hint = !picture.regions ? "" : !state.outlined ? "Choose a label to see where it is."
    : found ? `Bright regions speak most for ${state.outlined}.` : `No region stands out for ${state.outlined}.`;
  Object.assign($("where"), { textContent: state.notice || hint, className: state.notice ? "notice" : "quiet" });
  if (!found) return;
  Object.assign(canvas, { width: found.width, height: found.shades.length / found.width });
  const pixels = new ImageData(canvas.width, canvas.height);
  found.shades.forEach((shade, n) => { pixels.data[4 * n + 3] = 204 * shade; });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

function drawTally() {
  const counts = { accepted: 0, rejected: 0, deleted: 0, cleared: 0 };
  for (const picture of pictures) for (const { verdict } of decisionsOf(picture)) counts[verdict]++;
  const unsaved = hasUnsaved();
  $("tally").textContent = `${counts.accepted} accepted, ${counts.rejected + counts.deleted} rejected${unsaved ? ", not saved" : ""}`;
  $("tally").className = unsaved ? "notice" : "quiet";
  $("table").textContent = tableName(!unsaved);
  $("forgetful").hidden = storageWorks;
}

function drawQuestion() {
  const { text, yes, no } = state.question ?? {};
  $("question").hidden = !text;
  if (text) [$("asked").textContent, $("yes").textContent, $("no").textContent] = [text, yes[0], no[0]];
}

function drawVocabulary() {
  $("vocabulary").replaceChildren(...[...vocabulary().values()].map((value) => make("option", { value })));
}
