// The notices of decisions that this page does not have: made in another folder, or left behind.

const DISMISSED = `mmtopics dismissed ${data.key}`, MOST_LISTED = 200;

// The decisions on a stray shelf that its heir lacks. One that was taken back matters only while the keyword stands.
function newsOn({ shelf, heir }) {
  const isKnown = ({ label, time }) => heir && (isOwn(heir, label) || decisionOn(heir, keyOf(label))?.time >= time);
  const matters = ({ label, verdict, saved }) => verdict !== "cleared" || (saved && heir && verdictOn(heir, label));
  return [...shelf.decisions.values()].filter((one) => matters(one) && !isKnown(one));
}

// No table has these decisions with the files as they are now, so they count as not saved.
function carryOver(strays) {
  for (const stray of strays) {
    const { shelf, heir } = stray;
    for (const one of newsOn(stray)) store(heir, { ...one, saved: one.verdict === "cleared" ? one.saved : undefined });
    if (shelf.twin) continue; // Its own picture may still be there.
    for (const key of [...shelf.decisions.keys()]) shelve(shelf, key);
    putSightings(shelf);
  }
  redraw();
}

// The decisions stay in the browser, in case their pictures come back.
function dismiss(strays) {
  putItem(DISMISSED, [...items.get(DISMISSED) ?? [], ...strays.map(({ shelf }) => shelf.name)]);
  drawStrays();
}

function drawStrays() {
  const dismissed = new Set(items.get(DISMISSED));
  const strays = strayShelves().filter((one) => !dismissed.has(one.shelf.name) && newsOn(one).length);
  const twins = strays.filter(({ shelf }) => shelf.twin), lost = strays.filter(({ shelf }) => !shelf.twin);
  $("elsewhere").hidden = !twins.length;
  $("elsewhere-count").textContent = numeral(new Set(twins.map(({ heir }) => heir)).size);
  $("take-over").onclick = () => carryOver(twins);
  $("leave").onclick = () => dismiss(twins);
  $("behind").hidden = !lost.length;
  $("behind-count").textContent = `${counted(lost.flatMap(newsOn).length, "decision")} on ${counted(lost.length, "picture")}`;
  $("behind-list").replaceChildren(...lost.slice(0, MOST_LISTED).map(lostRow));
  if (lost.length > MOST_LISTED) $("behind-list").append(make("li", {}, `and ${numeral(lost.length - MOST_LISTED)} more`));
  $("dismiss").onclick = () => dismiss(lost);
}

function lostRow(stray) {
  const row = make("li", {}, make("bdi", {}, stray.id),
    ...newsOn(stray).map(({ label, verdict }) => make("span", { className: verdict, title: verdict }, shownName(label))));
  if (stray.heir) {
    row.append(make("img", { src: source(stray.heir), alt: "The picture that has this name now" }),
      make("button", { onclick: () => carryOver([stray]) }, "Apply to this picture"));
  }
  return row;
}
