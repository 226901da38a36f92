// The browser's storage, which docs/formats.md describes. Each decision is an item of its own, so
// tabs never overwrite each other's.

const DECISION = /^mmtopics ([0-9a-f]{16})\n(.*?)\n(.*)$/s, FIRST_FORMAT = /^[0-9a-f]{16}$/;
const SEEN = "mmtopics seen ";
// Our copy of the items, which outlasts a storage that is full, refused or emptied.
const items = new Map(), unstored = new Set();
let storageWorks = true, isCrowded = false;

// A picture that is as its shelf's name says can mostly be found again by that name alone.
function isSpare(name) {
  const [first, second] = name.startsWith(SEEN) && items.get(name) || [];
  return first && !second && name === SEEN + shelfName(first.folder, `${first.id} ${first.pixels}`);
}

function putItem(name, value) {
  items.set(name, value);
  try {
    if (value === undefined || (isCrowded && isSpare(name))) localStorage.removeItem(name);
    else localStorage.setItem(name, JSON.stringify(value));
    unstored.delete(name);
  } catch {
    if (isCrowded) {
      unstored.add(name);
      storageWorks = false;
    } else {
      // When the storage first runs full, sightings make way for decisions.
      isCrowded = true;
      for (const one of new Set([...items.keys()].filter(isSpare)).add(name)) putItem(one, items.get(one));
    }
  }
}

function readItem(name) {
  try {
    items.set(name, JSON.parse(localStorage.getItem(name)));
  } catch {
    // A damaged item costs no other.
  }
}

function readItems() {
  try {
    // Other local files may share this storage.
    const ours = Object.keys(localStorage).filter((name) => name.startsWith("mmtopics ") || FIRST_FORMAT.test(name));
    for (const name of ours) if (!unstored.has(name)) readItem(name);
  } catch {
    storageWorks = false;
  }
}

// A shelf holds the decisions on one picture, and the sightings by which a later page knows the
// picture again. It keeps the folder and the key that the picture had at the first decision.

const shelves = new Map();
const shelfName = (folder, key) => `${folder}\n${key}`;
const sightingsOf = (shelf) => items.get(SEEN + shelf.name) ?? [];
const putSightings = (shelf, sightings) => putItem(SEEN + shelf.name, sightings);

function shelfAt(folder, key) {
  const name = shelfName(folder, key);
  if (!shelves.has(name)) shelves.set(name, { name, folder, key, decisions: new Map() });
  return shelves.get(name);
}

// Without a decision, the one on this label is removed.
function shelve(shelf, labelKey, decision) {
  if (decision) shelf.decisions.set(labelKey, decision);
  else shelf.decisions.delete(labelKey);
  putItem(`mmtopics ${shelf.folder}\n${labelKey}\n${shelf.key}`, decision);
}

function readShelves() {
  readItems();
  shelves.clear();
  // The first version of the page kept all of a folder's decisions in one item, without times.
  for (const [folder, list] of items) {
    for (const [key, decisions] of FIRST_FORMAT.test(folder) && Array.isArray(list) ? list.filter(Array.isArray) : []) {
      for (const [label, verdict] of decisions) {
        if (verdict) shelfAt(folder, key).decisions.set(keyOf(label), { label, verdict, time: "" });
      }
    }
  }
  for (const [name, decision] of items) {
    const [, folder, labelKey, key] = name.match(DECISION) ?? [];
    if (folder && decision?.label) shelfAt(folder, key).decisions.set(labelKey, decision);
  }
}
