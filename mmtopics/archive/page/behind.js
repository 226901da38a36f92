// The notice of decisions whose pictures this page does not have.

const DISMISSED = `mmtopics dismissed ${data.key}`, MOST_LISTED = 200;

function leftBehind() {
  const dismissed = new Set(items.get(DISMISSED));
  return lostShelves().filter(({ shelf }) => !dismissed.has(shelf.name)).flatMap((lost) => {
    const { shelf, namesake } = lost;
    const isKnown = ({ label, time }) => namesake && (isOwn(namesake, label) || decisionOn(namesake, keyOf(label))?.time >= time);
    const isInFile = ({ label }) => namesake && verdictOn(namesake, label);
    // A decision that was taken back matters only while the keyword stands.
    const decisions = [...shelf.decisions.values()].filter((one) => !isKnown(one) && (one.verdict !== "cleared" || (one.saved && isInFile(one))));
    return decisions.length ? { ...lost, decisions } : [];
  });
}

// No table has these decisions with the file as it is now, so they count as not saved.
function carryOver({ shelf, namesake, decisions }) {
  for (const one of decisions) store(namesake, { ...one, saved: one.verdict === "cleared" ? one.saved : undefined });
  for (const key of [...shelf.decisions.keys()]) shelve(shelf, key);
  putSightings(shelf);
  redraw();
}

function drawLeftBehind() {
  const all = leftBehind(), count = all.reduce((sum, { decisions }) => sum + decisions.length, 0);
  $("behind").hidden = !all.length;
  $("behind-count").textContent = `Left behind: ${counted(count, "decision")} on ${counted(all.length, "picture")} that changed or went missing`;
  $("behind-list").replaceChildren(...all.slice(0, MOST_LISTED).map((lost) => make("li", {},
    make("bdi", {}, lost.id),
    ...lost.decisions.map(({ label, verdict }) => make("span", { className: verdict, title: verdict }, shownName(label))),
    ...(lost.namesake ? [
      make("img", { src: source(lost.namesake), alt: "The picture that has this name now" }),
      make("button", { onclick: () => carryOver(lost) }, "Apply to this picture"),
    ] : []))), ...(all.length > MOST_LISTED ? [make("li", {}, `and ${numeral(all.length - MOST_LISTED)} more`)] : []));
}

// The decisions stay in the browser, in case their pictures come back.
$("dismiss").onclick = () => {
  putItem(DISMISSED, lostShelves().map(({ shelf }) => shelf.name));
  drawLeftBehind();
};
