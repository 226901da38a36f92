// What has been decided, and deciding and undoing.

// A decision is { label, verdict, time, saved, stamp }. `saved` is the label, verdict and time that a
// table or the sidecar already has, and `stamp` tells one act of deciding from another.
// `picture.given` holds the decisions that came with the page, and its shelves those made in this browser.
for (const picture of pictures) {
  picture.given = new Map(picture.decisions.map(([label, verdict, time, inFile]) =>
    [keyOf(label), { label, verdict, time, inFile, saved: { label, verdict, time } }]));
}

const later = (one, other) => other && (!one || other.time > one.time) ? other : one;
const madeOn = (picture, key) => picture.shelves.map((shelf) => shelf.decisions.get(key)).reduce(later, undefined);

// Once a decision has reached the sidecar, the sidecar has the last word: the owner may have
// deleted the keyword since.
function decisionOn(picture, key) {
  if (picture.ownKeys.has(key)) return undefined;
  const made = madeOn(picture, key);
  // One that was taken back before it was saved never counted.
  return later(picture.given.get(key), made?.verdict === "cleared" && !made.saved ? undefined : made);
}

function decidedKeys(picture) {
  if (!picture.given.size && !picture.shelves.length) return [];
  return [...new Set([...picture.given.keys(), ...picture.shelves.flatMap((shelf) => [...shelf.decisions.keys()])])];
}

// "accepted", "rejected" or null.
function verdictOn(picture, label) {
  const verdict = decisionOn(picture, keyOf(label))?.verdict;
  return { accepted: "accepted", rejected: "rejected", deleted: "rejected" }[verdict] ?? null;
}

const decisionsOf = (picture) => decidedKeys(picture).map((key) => decisionOn(picture, key)).filter(Boolean);
const acceptedOn = (picture) => decisionsOf(picture).filter((one) => one.verdict === "accepted");
const keywordsOf = (picture) => [...picture.own, ...acceptedOn(picture).map((one) => one.label)];
const isOpen = (picture, label) => !isOwn(picture, label) && !verdictOn(picture, label);
const has = (picture, label) => isOwn(picture, label) || verdictOn(picture, label) === "accepted";
const isUnsaved = ({ label, verdict, saved }) =>
  verdict !== saved?.verdict || (verdict === "accepted" && label !== (saved.label ?? label));
const hasUnsaved = () => pictures.some((picture) => decisionsOf(picture).some(isUnsaved));

// Keeping decisions in the browser

const DAYS_KEPT = 30;
// Whether another tab has stored something since `recall`.
let isStale = false;

function store(picture, decision) {
  for (const shelf of shelvesFor(picture)) shelve(shelf, keyOf(decision.label), decision);
}

function recall() {
  readShelves();
  followPictures();
  isStale = false;
}

// Note where each decided picture is now, and drop the decisions that its file has taken over.
function tidyShelves() {
  for (const shelf of [...shelves.values()].filter((one) => one.picture)) {
    const { picture } = shelf;
    noteSighting(shelf, picture);
    for (const [key, { time }] of shelf.decisions) {
      const given = picture.given.get(key), when = Date.parse(time);
      // Kept for a while after it has reached the file, for the sake of an older page.
      const isWritten = given?.inFile && given.time >= time && Date.now() - when > DAYS_KEPT * 864e5;
      if (isWritten || (picture.ownKeys.has(key) && when < data.made)) shelve(shelf, key);
    }
    if (!shelf.decisions.size) putSightings(shelf);
  }
  recall();
}

// Deciding

const undoable = [];

function setVerdict(picture, label, verdict, stamp) {
  const key = keyOf(label), earlier = decisionOn(picture, key);
  const saved = later(earlier?.saved && { label: earlier.label, ...earlier.saved }, picture.given.get(key)?.saved);
  // A bare label would leave the keyword under the parents that were saved for it.
  if (verdict === "accepted" && !label.includes("|") && saved?.label.includes("|")) {
    label = `${usualParents(picture, label).join("|")}|${label}`;
  }
  const now = new Date(Math.max(Date.now(), (Date.parse(earlier?.time) || 0) + 1)).toISOString();
  store(picture, { label, verdict, time: isUnsaved({ label, verdict, saved }) ? now : saved.time, saved, stamp });
}

// Give each [picture, label] the verdict, as one step that `undo` takes back.
function decide(pairs, verdict, selection = []) {
  const stamp = Math.random().toString(36).slice(2, 8);
  const before = pairs.map(([picture, label]) => ({
    label, verdict: "cleared", ...decisionOn(picture, keyOf(label)), picture, stamp: madeOn(picture, keyOf(label))?.stamp,
  }));
  for (const [picture, label] of pairs) setVerdict(picture, label, verdict, stamp);
  if (pairs.length) undoable.push({ before, stamp, selection });
}

// The step that was taken back, if any. `kept` counts its decisions that another tab has replaced since.
function undo() {
  const step = undoable.pop();
  if (!step) return null;
  recall();
  const standing = step.before.filter(({ picture, label }) => madeOn(picture, keyOf(label))?.stamp === step.stamp);
  for (const { picture, label, verdict, stamp } of standing) setVerdict(picture, label, verdict, stamp);
  return { ...step, kept: step.before.length - standing.length };
}
