// What accepting, rejecting, adding and undoing do to the cursor and the selection, and what they ask first.

// A question lasts until it is answered or the cursor moves. Each answer is its words and its action.
function ask(text, yes, no) {
  state.question = { text, yes, no };
  drawQuestion();
}

function answer(which) {
  const action = state.question?.[which]?.[1];
  state.question = null;
  action?.();
  draw();
}

// The [picture, label] pairs that can be decided, as the latest news from other tabs has them.
function pairsOf(chosen, names) {
  if (isStale) recall();
  return chosen.flatMap((picture) => names.filter((label) => !isOwn(picture, label)).map((label) => [picture, label]));
}

// Decide the undecided among several pictures. Their earlier decisions are changed only on request.
function decideMany(chosen, names, verdict) {
  const pairs = pairsOf(chosen, names);
  const wouldChange = ([picture, label]) => verdictOn(picture, label) !== verdict ||
    (verdict === "accepted" && label.includes("|") && label !== decisionOn(picture, keyOf(label)).label);
  const open = pairs.filter((pair) => isOpen(...pair)), contested = pairs.filter((pair) => !isOpen(...pair) && wouldChange(pair));
  if (verdict !== "cleared") decide(open, verdict, chosen);
  // No label is under the cursor, so that the next key cannot reverse a decision either.
  moveTo(state.at, -1, open.length ? `${counted(open.length, "decision")} made.` : "");
  if (!contested.length) return;
  const count = new Set(contested.map(([picture]) => picture)).size, verb = verdict.replace(/ed$/, "");
  ask(`You have already decided “${distinct(contested.map(([, label]) => label)).join("”, “")}” on ${counted(count, "selected picture")}.`,
    [`Change to ${verb}`, () => decide(contested, verdict, chosen)], ["Keep"]);
}

// With `advances`, the cursor goes on to the next undecided label.
function decideRow(row, verdict, advances) {
  const label = rows()[row], chosen = targets(), [picture] = chosen;
  if (state.selected.size) {
    if (!label) return;
    state.selected.clear();
    return decideMany(chosen, [label], verdict);
  }
  if (!picture) return;
  if (label) decide(pairsOf(chosen, [label]), verdict);
  if (verdict === "cleared") state.lingering.set(keyOf(label), label);
  if (!advances) return moveTo(state.at, row);
  const next = label ? firstOpenRow(picture, row + 1, isAsked(label)) : -1;
  if (next >= 0) moveTo(state.at, next);
  else moveToOpen(state.at + 1, state.at);
}

function undoAndMove() {
  const step = undo();
  if (!step) return;
  const [{ picture, label }] = step.before;
  if (!state.shown.includes(picture)) state.shown.unshift(picture);
  Object.assign(state, { at: state.shown.indexOf(picture), selected: new Set(step.selection), lingering: new Map() });
  moveTo(state.at, rows().findIndex((name) => isSame(name, label)),
    step.kept ? `Kept ${counted(step.kept, "later decision")} from another tab.` : "");
  draw(true);
}

// Adding labels

// Commas and semicolons of several scripts, but not the comma in 1,000.
const SEPARATOR = /[;،؛、，；]|(?<!\d),|,(?!\d)/;
// A selection outlasts a label while the box has the focus, so that it can be given several.
let isSelectionSpent = false;

// The label that some typed text stands for, or "".
function typedLabel(text, chosen, known) {
  const levels = levelsOf(text), [keyword = ""] = levels;
  if (levels.length !== 1) return levels.join("|");
  if (text.trim().startsWith("|")) return `|${keyword}`;
  if (chosen.length === 1 && verdictOn(chosen[0], keyword) === "accepted") return decisionOn(chosen[0], keyOf(keyword)).label;
  // Typed again after it was taken back, a keyword loses the parents and the spelling that it was written with.
  const standsOtherwise = (picture) => {
    const saved = decisionOn(picture, keyOf(keyword))?.saved;
    return saved && ((saved.label ?? keyword) !== keyword || trailsInFile(picture, keyword).length);
  };
  return known.get(keyOf(keyword)) ?? (chosen.some(standsOtherwise) ? `|${keyword}` : keyword);
}

function addLabels(chosen, names) {
  const pairs = pairsOf(chosen, names);
  $("add").value = "";
  $("add").focus(); // So that the letters of a second label are not taken for commands.
  isSelectionSpent = state.selected.size > 0;
  if (isSelectionSpent || chosen.length > 1) {
    decideMany(chosen, names, "accepted");
  } else {
    decide(pairs, "accepted");
    moveTo(state.at, state.row, pairs.length ? "" : `${names.join(", ")} is a keyword already.`);
  }
  drawVocabulary();
}

function addTyped() {
  if (state.question?.isOfTyping) return answer("yes");
  const text = $("add").value.replace(/\s+/g, " ").replace(/\p{Cc}/gu, ""), chosen = targets(), known = vocabulary();
  const whole = typedLabel(text, chosen, known);
  const parts = distinct(text.split(SEPARATOR).map((part) => typedLabel(part, chosen, known)).filter(Boolean));
  if (!parts.length) return;
  // A comma may belong to a keyword, as in "New York, NY".
  if (SEPARATOR.test(keyOf(whole)) && known.has(keyOf(whole))) return addLabels(chosen, [whole]);
  if (parts.length === 1) return addLabels(chosen, parts);
  ask(`Is “${whole}” several keywords? Enter again splits it.`,
    [`Add ${parts.length} keywords`, () => addLabels(chosen, parts)], ["Keep as one", () => addLabels(chosen, [whole])]);
  state.question.isOfTyping = true;
}

function leaveAddBox() {
  if (!isSelectionSpent) return;
  isSelectionSpent = false;
  state.selected.clear();
  draw();
}
