// Which pictures the search box and the filter show, and in what order.

const isKeyworded = (picture) => picture.own.length || acceptedOn(picture).some((one) => !isUnsaved(one));
const FILTERS = {
  all: () => true,
  // Unlike `bare`, this keeps its pictures while they are decided, so that no sweep misses one.
  reviewing: (picture) => !picture.own.length,
  bare: (picture) => !isKeyworded(picture),
  keyworded: isKeyworded,
  open: (picture) => picture.suggestions.some(([label]) => isOpen(picture, label)),
  written: (picture) => picture.written.length,
};

// Every label by its key: the model's, the pictures' own, and the latest spelling of those added.
function vocabulary() {
  const accepted = pictures.flatMap(acceptedOn).sort((a, b) => (a.time > b.time) - (a.time < b.time));
  return byKey([...pictures.flatMap((picture) => picture.own), ...accepted.map((one) => one.label), ...labels]);
}

// The hierarchy of keywords

// The levels above a label: as it states them, as the picture's file has them, or as the archive does.
function parentsOf(picture, label) {
  const trails = label.includes("|") ? [levelsOf(label)] : trailsInFile(picture, label);
  return trails.length ? trails.flatMap((trail) => trail.slice(0, -1)) : usualParents(picture, label);
}

function allParents(known) {
  const trails = [...nested, ...[...known.values()].map(levelsOf)];
  return byKey(new Set(trails.flatMap((trail) => trail.slice(0, -1))));
}

// 1 if the picture has a keyword below `parent`, or else the best chance of a suggestion there.
function chanceBelow(picture, parent) {
  const isBelow = (label) => parentsOf(picture, label).some((level) => isSame(level, parent));
  if (keywordsOf(picture).some(isBelow)) return 1;
  const offered = picture.suggestions.filter(([label]) => isBelow(label) && isOpen(picture, label));
  return Math.max(0, ...offered.map(([, chance]) => Math.max(chance, data.leastScore)));
}

// Searching

const topicScore = (topic) => (picture) =>
  topic.reduce((sum, [column, share]) => sum + share * score(picture, column), 0);

// The longest run of words that is `known` wins. Other words must be in the name or the keywords.
function parse(query, known) {
  const words = folded(query).split(" ").filter(Boolean), terms = [], others = [];
  while (words.length) {
    const find = (n) => [words.slice(0, n).join(" ")].flatMap((run) => [run, run.replace(/[,;]$/, "")])
      .map((run) => known.get(keyOf(run))).find(Boolean);
    let length = words.length;
    while (length && !find(length)) length--;
    if (length) terms.push(find(length));
    else others.push(words[0]);
    words.splice(0, length || 1);
  }
  return [distinct(terms), others];
}

function search() {
  const known = vocabulary(), parents = allParents(known);
  const [terms, others] = parse($("search").value, new Map([...parents, ...known]));
  const isScored = (term) => columnOf.has(keyOf(term)), isParent = (term) => parents.has(keyOf(term));
  const fit = (picture, term) => has(picture, term) + (isParent(term) ? chanceBelow(picture, term) : 0) +
    (isScored(term) ? score(picture, columnOf.get(keyOf(term))) : 0);
  const mentions = (picture, text) =>
    folded([picture.id, ...keywordsOf(picture), ...picture.trails.flat()].join(" ")).includes(text);
  // The model has no score for a label that it never saw, so that finds only the pictures with it.
  const matching = pictures.filter((picture) => others.every((word) => mentions(picture, word)) &&
    terms.every((term) => isScored(term) || fit(picture, term) || folded(picture.id).includes(keyOf(term))));
  const ranking = terms.filter((term) => isScored(term) || isParent(term));
  let shown = matching.filter(FILTERS[$("filter").value]);
  if (state.topic) shown = ranked(shown, topicScore(state.topic));
  if (ranking.length) shown = ranked(shown, (picture) => ranking.reduce((all, term) => all * fit(picture, term), 1));
  const order = ranking.length ? ranking : (state.topic ?? []).slice(0, 4).map(([column]) => labels[column]);
  $("found").textContent = $("found").title = `${numeral(shown.length)} shown` +
    (matching.length && !shown.length ? `, but ${numeral(matching.length)} under “All”` : "") +
    (order.length ? `, best first for ${order.join(" + ")}` : "") +
    (others.length ? `; no label is called “${others.join(" ")}”, so names were searched` : "");
  // A parent that is no label itself is not offered for a decision.
  startOn(shown, terms.filter((term) => known.has(keyOf(term))));
}
