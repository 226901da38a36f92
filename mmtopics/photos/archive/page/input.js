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
  a: () => decideRow(state.row, "accepted", true),
  r: () => decideRow(state.row, "rejected", true),
  x: () => toggleSelected(state.at),
  y: () => answer("yes"),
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

$("adding").onsubmit = (event) => {
  event.preventDefault();
  addTyped();
};
$("add").oninput = () => state.question && answer("neither");
// Going to another window, or to the Add button, is not leaving the box.
$("adding").addEventListener("focusout", (event) => {
  if (![event.relatedTarget, document.activeElement].some((one) => $("adding").contains(one))) leaveAddBox();
});
$("adding").lastElementChild.onmousedown = (event) => event.preventDefault(); // Safari gives a button no focus.
$("yes").onclick = KEYS.y;
$("no").onclick = () => answer("no");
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
// Another tab has stored something. A decision on many pictures sends many events, but draws once.
let redrawing;
window.onstorage = ({ key }) => {
  if (!key?.startsWith("mmtopics ")) return;
  unstored.delete(key);
  readItem(key);
  isStale = true;
  clearTimeout(redrawing);
  redrawing = setTimeout(redraw, 20);
};

recall();
tidyShelves();
drawStrays();
drawVocabulary();
$("filter").value = pictures.some(FILTERS.reviewing) ? "reviewing" : "all";
search();
