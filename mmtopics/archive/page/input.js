// The keyboard and the controls, and starting the page.

function save() {
  saveTable();
  drawTally();
}

const KEYS = {
  arrowleft: () => moveTo(state.at - 1),
  arrowright: () => moveTo(state.at + 1),
  arrowup: () => moveTo(state.at, Math.max(state.row - 1, 0)),
  arrowdown: () => moveTo(state.at, state.row + 1),
  pageup: () => moveTo(pageOfCursor()[0] - PAGE),
  pagedown: () => moveTo(pageOfCursor()[0] + PAGE),
  escape: () => setSelected([...state.selected], false),
  a: () => decideAndMove("accepted"),
  r: () => decideAndMove("rejected"),
  x: () => toggleSelected(state.at),
  u: undoAndMove,
  s: save,
  n: () => $("add").focus(),
  "/": () => $("search").select(),
};

// On a keyboard that types no Latin letters, a key is known by its place.
function keyName(event) {
  const typed = event.key.toLowerCase();
  if (typed in KEYS || /^\p{Script=Latin}$/u.test(typed)) return typed;
  return event.code === "Slash" ? "/" : event.code.match(/^Key(.)$/)?.[1].toLowerCase();
}

// Enter and Escape then belong to the input method, as for Japanese. Safari marks that only by 229.
const isComposing = (event) => event.isComposing || event.keyCode === 229;

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox]), select")) {
    if (isComposing(event)) {
      if (event.key === "Enter") event.preventDefault();
    } else if (event.key === "Escape" || (event.key === "Enter" && event.target !== $("add"))) {
      event.preventDefault(); // Escape would empty the search box.
      event.target.blur();
    }
    return;
  }
  const name = keyName(event);
  if (!Object.hasOwn(KEYS, name) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (state.view !== "pictures" && name !== "s" && name !== "/") return;
  event.preventDefault();
  // A key that is held down may move, but must not decide pictures that nobody has seen.
  if (event.repeat && name.length === 1) return;
  KEYS[name]();
  if (!["n", "s", "/"].includes(name)) revealRow();
});

function drawVocabulary() {
  $("vocabulary").replaceChildren(...[...vocabulary().values()].map((value) => make("option", { value })));
}

// The box keeps the focus, so that the letters of a second label are not taken for commands.
$("adding").onsubmit = (event) => {
  event.preventDefault();
  const levels = levelsOf($("add").value.replace(/\s+/g, " ").replace(/\p{Cc}/gu, ""));
  if (!levels.length) return;
  const known = vocabulary().get(keyOf(levels.at(-1)));
  const label = levels.length === 1 && known ? known : levels.join("|");
  const isThere = targets().every((picture) => isOwn(picture, label));
  decide(targets(), label, "accepted");
  $("add").value = "";
  if (!known) drawVocabulary();
  moveTo(state.at, state.row, isThere ? `${label} is a keyword already.` : "");
};
$("search").oninput = () => searchFor($("search").value)();
$("filter").onchange = () => {
  search();
  $("filter").blur();
};
$("previous").onclick = KEYS.pageup;
$("next").onclick = KEYS.pagedown;
$("back").onclick = KEYS.arrowleft;
$("forward").onclick = KEYS.arrowright;
$("undo").onclick = undoAndMove;
$("select-page").onclick = () => setSelected(pageOfCursor()[1], true);
$("select-all").onclick = () => setSelected(state.shown, true);
$("select-none").onclick = KEYS.escape;
$("save").onclick = save;
$("copy").onclick = () => {
  getSelection().selectAllChildren($("command"));
  document.execCommand("copy"); // The newer interface is refused to a local file in some browsers.
};
$("large").onload = ({ target }) => $("frame").style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
for (const button of document.querySelectorAll("nav button")) button.onclick = () => show(button.dataset.view);
window.onbeforeunload = (event) => {
  if (hasUnsaved()) event.preventDefault();
};
// Another tab has decided something. A decision on many pictures sends many events, but draws once.
let redraw;
window.onstorage = (event) => {
  recall(event.key);
  clearTimeout(redraw);
  redraw = setTimeout(draw, 20);
};

recallAll();
drawVocabulary();
$("filter").value = pictures.some(FILTERS.reviewing) ? "reviewing" : "all";
search();
