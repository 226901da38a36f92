"use strict";
// The page's data, and how labels are compared.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
$("data").remove();
const { pictures, labels } = data;

const folded = (text) => text.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();
const levelsOf = (label) => label.split("|").map((level) => level.trim()).filter(Boolean);
// A keyword is known by its last level: "Places|Rome" and "rome" are one.
const keyOf = (label) => folded(levelsOf(label).at(-1) ?? "");
const isSame = (label, other) => keyOf(label) === keyOf(other);
const byKey = (names) => new Map([...names].map((name) => [keyOf(name), name]));
const columnOf = new Map(labels.map((label, column) => [keyOf(label), column]));

const numeral = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${numeral(number)} ${noun}${number === 1 ? "" : "s"}`;

for (const picture of pictures) {
  picture.scores = atob(picture.scores);
  picture.ownKeys = new Set(picture.own.map(keyOf));
}

const score = (picture, column) => (picture.scores.charCodeAt(column) / 255) ** 4;
const isOwn = (picture, label) => picture.ownKeys.has(keyOf(label));
const trailsInFile = (picture, label) => picture.trails.filter((trail) => isSame(trail.at(-1), label));

const nested = [...data.hierarchy, ...pictures.flatMap((picture) => picture.trails)].filter((trail) => trail[1]);
const trailInArchive = new Map(nested.map((trail) => [keyOf(trail.at(-1)), trail]));

// The levels under which a label stands, or would be written, if no others are given.
function usualParents(picture, label) {
  return (trailsInFile(picture, label)[0] ?? trailInArchive.get(keyOf(label)) ?? []).slice(0, -1);
}

function distinct(names) {
  const first = new Map();
  for (const name of names) if (!first.has(keyOf(name))) first.set(keyOf(name), name);
  return [...first.values()];
}

function ranked(among, value) {
  return among.map((one) => [value(one), one]).sort((a, b) => b[0] - a[0]).map(([, one]) => one);
}
