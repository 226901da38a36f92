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

const wasHere = ({ folder, file }) => folder === data.key || file?.startsWith(data.root);

// Set each picture's `shelves`, and each shelf's `picture`. A shelf from another folder gets only a
// `twin`, since the page cannot tell a picture that has moved from a copy.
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
    for (const shelf of [...shelves.values()].filter((one) => !one.picture && !one.twin)) {
      const last = knownSightings(shelf).at(-1), found = findByClue[n](last);
      if (found.length > 1 && !fields.includes("bytes")) continue;
      // A copy that has decisions of its own takes no others.
      const free = found.find((picture) => picture.shelves.every((own) =>
        last.file && knownSightings(own).some((one) => one.file === last.file)));
      if (!wasHere(last)) shelf.twin = found[0];
      else if (free) give(shelf, free);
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

// The other folders from which most of the decided pictures seem to have come here.
function formerFolders() {
  const balance = new Map();
  for (const shelf of shelves.values()) {
    const { folder } = knownSightings(shelf).at(-1);
    balance.set(folder, (balance.get(folder) ?? 0) + (shelf.twin ? 1 : -1));
  }
  return new Set([...balance.keys()].filter((folder) => balance.get(folder) >= 0));
}

// The shelves that concern this page but have no picture on it. Each comes with its `heir`, if
// any: its twin, or the picture that now has its name.
function strayShelves() {
  const former = formerFolders();
  return [...shelves.values()].filter((shelf) => !shelf.picture).flatMap((shelf) => {
    const last = knownSightings(shelf).at(-1), hasOurIds = last.folder === data.key || former.has(last.folder);
    // A picture that only a newer page has was not left behind.
    if (!shelf.twin && (last.made >= data.made || !(hasOurIds || wasHere(last)))) return [];
    return { shelf, id: last.id, heir: shelf.twin ?? findByFile(last)[0] ?? (hasOurIds ? findById(last)[0] : undefined) };
  });
}
