// What has been decided, and keeping that: in the browser, and as a table.

const pictureOf = new Map(pictures.map((picture) => [picture.key, picture]));

// A decision is { label, verdict, time, saved }, where `saved` is the verdict and time that a table
// or the sidecar already has. `picture.given` holds those that came with the page, and
// `picture.made` those made in this browser.
for (const picture of pictures) {
  picture.made = new Map();
  picture.given = new Map(picture.decisions.map(([label, verdict, time, inFile]) =>
    [keyOf(label), { label, verdict, time, inFile, saved: { verdict, time } }]));
}

// Once a decision has reached the sidecar, the sidecar has the last word: the owner may have
// deleted the keyword since.
function decisionOn(picture, key) {
  if (picture.ownKeys.has(key)) return undefined;
  const given = picture.given.get(key), made = picture.made.get(key);
  return made && (!given || made.time > given.time) ? made : given;
}

function decisionsOf(picture) {
  if (!picture.given.size && !picture.made.size) return [];
  const keys = new Set([...picture.given.keys(), ...picture.made.keys()]);
  return [...keys].map((key) => decisionOn(picture, key)).filter(Boolean);
}

// "accepted", "rejected" or null.
function verdictOn(picture, label) {
  const verdict = decisionOn(picture, keyOf(label))?.verdict;
  return { accepted: "accepted", rejected: "rejected", deleted: "rejected" }[verdict] ?? null;
}

const acceptedOn = (picture) => decisionsOf(picture).filter((one) => one.verdict === "accepted");
const keywordsOf = (picture) => [...picture.own, ...acceptedOn(picture).map((one) => one.label)];
const isOpen = (picture, label) => !isOwn(picture, label) && !verdictOn(picture, label);
const has = (picture, label) => isOwn(picture, label) || verdictOn(picture, label) === "accepted";
const isUnsaved = ({ verdict, saved }) => verdict !== (saved?.verdict ?? "cleared");
const hasUnsaved = () => pictures.some((picture) => decisionsOf(picture).some(isUnsaved));

// The browser's storage. Each decision is an item of its own, so tabs never overwrite each other's.

const PREFIX = `mmtopics ${data.key}\n`;
const DAYS_KEPT = 30;
let storageWorks = true;

function store(picture, decision) {
  picture.made.set(keyOf(decision.label), decision);
  try {
    localStorage.setItem(`${PREFIX}${keyOf(decision.label)}\n${picture.key}`, JSON.stringify(decision));
  } catch {
    storageWorks = false; // It is full, or refused to a local file.
  }
}

function recall(name) {
  if (!name?.startsWith(PREFIX)) return;
  const [key, ...rest] = name.slice(PREFIX.length).split("\n");
  const picture = pictureOf.get(rest.join("\n")), decision = JSON.parse(localStorage.getItem(name));
  if (!picture || !decision) return;
  const given = picture.given.get(key);
  const isOld = Date.now() - Date.parse(decision.time) > DAYS_KEPT * 864e5;
  // Kept for a while after it has reached the file, for the sake of an older page.
  if (picture.ownKeys.has(key) || (isOld && given?.inFile && given.time >= decision.time)) {
    localStorage.removeItem(name);
  } else if (storageWorks || !(picture.made.get(key)?.time > decision.time)) {
    picture.made.set(key, decision);
  }
}

function recallAll() {
  try {
    Object.keys(localStorage).forEach(recall);
    // The first version of the page kept all of a folder's decisions in one item, without times.
    for (const [name, decisions] of JSON.parse(localStorage.getItem(data.key)) ?? []) {
      const picture = pictureOf.get(name);
      for (const [label, verdict] of picture ? decisions : []) {
        if (verdict && !isOwn(picture, label) && !decisionOn(picture, keyOf(label))) {
          store(picture, { label, verdict, time: "" });
        }
      }
    }
  } catch {
    storageWorks = false;
  }
}

// Deciding

const undoable = [];

function setVerdict(picture, label, verdict) {
  const earlier = decisionOn(picture, keyOf(label)), saved = earlier?.saved;
  const now = new Date(Math.max(Date.now(), (Date.parse(earlier?.time) || 0) + 1)).toISOString();
  store(picture, { label, verdict, time: verdict === saved?.verdict ? saved.time : now, saved });
}

// One step that `undo` takes back, however many pictures it covers.
function decide(chosen, label, verdict) {
  const step = chosen.filter((picture) => !isOwn(picture, label))
    .map((picture) => [picture, decisionOn(picture, keyOf(label)) ?? { label, verdict: "cleared" }]);
  for (const [picture] of step) setVerdict(picture, label, verdict);
  if (step.length) undoable.push(step);
}

// The pictures and the label that were restored, if any.
function undo() {
  const step = undoable.pop() ?? [];
  for (const [picture, { label, verdict }] of step) setVerdict(picture, label, verdict);
  return [step.map(([picture]) => picture), step[0]?.[1].label];
}

function saveTable() {
  recallAll();
  // The apostrophe keeps a spreadsheet from running the text, and mmtopics takes it off again.
  const cell = (text) => `"${text.replace(/^(?=[=+\-@'])/, "'").replaceAll('"', '""')}"`;
  const lines = ["file,id,label,decision,sha256,time"];
  for (const picture of pictures) {
    const add = (label, verdict, time) =>
      lines.push([picture.file, picture.id, label, verdict, picture.sha256, time].map(cell).join(","));
    for (const label of picture.own) add(label, "kept", "");
    for (const decision of decisionsOf(picture)) {
      const { label, verdict, time, saved } = decision;
      if (verdict === "cleared" && !saved) continue; // Nothing outside this page knew of it.
      add(label, verdict === "deleted" ? "rejected" : verdict, time);
      if (isUnsaved(decision)) store(picture, { label, verdict, time, saved: { verdict, time } });
    }
  }
  const file = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "review.csv" }).click();
}
