// Finding each shelf's picture on this page, although it may have been moved, renamed or rotated.

// What a picture must share with a sighting, surest first. Cameras reuse names, so no name will do alone.
const CLUES = [
  ["id", "bytes"], ["name", "bytes"], ["bytes"],
  ["file", "pixels"], ["id", "pixels"], ["pixels"],
  ["file", "look"], ["id", "look"],
];
// Of 255. Compressing a rotated picture again changes its look a little.
const LOOK_TOLERANCE = 4;

function sightingOf({ file, id, bytes, key, look }) {
  return { folder: data.key, made: data.made, file, id, bytes, pixels: key.slice(key.lastIndexOf(" ") + 1), look };
}

// The latest comes last. Pages of version 0.2 stored none, but the shelf's name tells this much.
function knownSightings(shelf) {
  const stored = sightingsOf(shelf), [, id, pixels] = shelf.key.match(/^(.*) (.*)$/s) ?? [];
  return stored.length ? stored : [{ folder: shelf.folder, made: 0, id, pixels }];
}

function noteSighting(shelf, picture) {
  const isHere = (one) => one.folder === data.key && one.id === picture.id, sightings = knownSightings(shelf);
  if (sightings.some((one) => isHere(one) && one.made >= data.made)) return;
  putSightings(shelf, [...sightings.filter((one) => !isHere(one)), picture.sighting].sort((a, b) => a.made - b.made));
}

function looksAlike(look, other) {
  const [these, those] = [look, other].map((text) => [...atob(text)].map((letter) => letter.charCodeAt(0)));
  return these.every((value, n) => Math.abs(value - those[n]) <= LOOK_TOLERANCE);
}

// A function from a sighting to the pictures that share all these fields with it.
function finder(fields) {
  const valueOf = (one, field) => field === "name" ? one.id.split("/").at(-1) : one[field];
  const mark = (one) => fields.map((field) => field === "look" ? "" : valueOf(one, field)).join("\n");
  const index = new Map();
  for (const picture of pictures) {
    const own = mark(picture.sighting);
    if (index.has(own)) index.get(own).push(picture);
    else index.set(own, [picture]);
  }
  return (one) => (fields.every((field) => valueOf(one, field)) && index.get(mark(one)) || [])
    .filter((picture) => !fields.includes("look") || looksAlike(picture.look, one.look));
}

for (const picture of pictures) picture.sighting = sightingOf(picture);
const findUnchanged = finder(["file", "bytes"]), findByKey = finder(["folder", "id", "pixels"]);
const findByFile = finder(["file"]), findById = finder(["id"]), findByClue = CLUES.map(finder);

// Set each picture's `shelves`, and each shelf's `picture`.
function followPictures() {
  const give = (shelf, picture) => {
    if (!picture.shelves.includes(shelf)) picture.shelves.push(shelf);
    shelf.picture = picture;
  };
  for (const picture of pictures) picture.shelves = [];
  for (const shelf of shelves.values()) {
    const unchanged = knownSightings(shelf).flatMap((one) => one.bytes ? findUnchanged(one) : findByKey(one));
    for (const picture of unchanged) give(shelf, picture);
  }
  CLUES.forEach((fields, n) => {
    for (const shelf of [...shelves.values()].filter((one) => !one.picture)) {
      const last = knownSightings(shelf).at(-1), found = findByClue[n](last);
      // A copy that has decisions of its own takes no others.
      const isFree = (picture) => picture.shelves.every((own) =>
        last.file && knownSightings(own).some((one) => one.file === last.file));
      const picture = found.length === 1 || fields.includes("bytes") ? found.find(isFree) : null;
      if (picture) give(shelf, picture);
    }
  });
}

// The shelves on which a picture's decisions are to be kept.
function shelvesFor(picture) {
  if (!picture.shelves.length) {
    // The shelf of this name may have followed another picture that looks the same.
    let key = picture.key;
    while (shelves.has(shelfName(data.key, key))) key = `+${key}`;
    const shelf = Object.assign(shelfAt(data.key, key), { picture });
    putSightings(shelf, [picture.sighting]);
    picture.shelves.push(shelf);
  }
  return picture.shelves;
}

// This folder, and any from which most of the decided pictures have moved here.
function ourFolders() {
  const balance = new Map();
  for (const shelf of shelves.values()) {
    for (const { folder, file, id } of knownSightings(shelf)) {
      const hasMoved = shelf.picture && (file ? file !== shelf.picture.file : id === shelf.picture.id);
      balance.set(folder, (balance.get(folder) ?? 0) + (hasMoved ? 1 : -1));
    }
  }
  return new Set([data.key, ...[...balance.keys()].filter((folder) => balance.get(folder) >= 0)]);
}

// The shelves whose picture an earlier page showed here, each with any that now has its name.
function lostShelves() {
  const folders = ourFolders();
  return [...shelves.values()].filter((shelf) => !shelf.picture).flatMap((shelf) => {
    const last = knownSightings(shelf).at(-1), isOurs = folders.has(last.folder);
    if (last.made >= data.made || !(isOurs || last.file?.startsWith(data.root))) return [];
    return { shelf, id: last.id, namesake: findByFile(last)[0] ?? (isOurs ? findById(last)[0] : undefined) };
  });
}
