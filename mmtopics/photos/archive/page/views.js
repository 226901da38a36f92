// The views other than Pictures. Each is drawn when it is first shown.

function table(headings, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, line("th", headings), ...rows.map((cells) => line("td", cells)));
}

function searchFor(query, topic = null) {
  return () => {
    [$("search").value, state.topic] = [query, topic];
    search();
  };
}

const VIEWS = {
  topics() {
    const mass = (topic) => topic.reduce((sum, [, share]) => sum + share, 0);
    return [...data.topics].sort((a, b) => mass(b) - mass(a)).map((topic) => {
      const words = topic.filter(([, share], n) => !n || share >= 0.02)
        .flatMap(([column, share], n) => [n ? " · " : "", make("bdi", {}, labels[column]), ` ${percent(share)}`]);
      const best = ranked(pictures, topicScore(topic)).slice(0, 8);
      return make("div", { className: "topic" },
        make("button", { className: "link", onclick: searchFor("", topic) }, ...words),
        make("div", {}, ...best.map((one) => make("img", { src: source(one), alt: one.id, loading: "lazy" }))));
    });
  },
  labels() {
    const link = (label) => make("button", { className: "link", dir: "auto", onclick: searchFor(label) }, label);
    if (!data.reliability.length) {
      return [make("p", { className: "quiet" }, "Only an m3lda+ model measures how reliable its labels are."),
        table(["Label", "Examples"], labels.map((label, n) => [link(label), data.examples[n]]))];
    }
    const order = ["high", "medium", "low", "unknown"], { confidence, high, medium, fewest } = data.trustRule;
    const rows = [...data.reliability].sort((a, b) =>
      order.indexOf(a.trust) - order.indexOf(b.trust) || b.average_precision - a.average_precision);
    return [
      make("p", { className: "quiet" }, "Measured on keyworded pictures that were held out of training. " +
        "Suggested: those that scored 50% or more. Right: those of them that have the label."),
      make("p", { className: "quiet" }, "A few right answers may be luck. So “At least” is the share of a label's " +
        `suggestions that we can be ${percent(confidence)} sure are right: the fewer were made, the further it lies ` +
        `below the share that were right. Trust is high if it reaches ${percent(high)}, medium if it reaches ` +
        `${percent(medium)}, and otherwise low. It is unknown if under ${fewest} examples could be held out.`),
      table(["Label", "Trust", "Examples", "Suggested", "Right", "At least", "Average precision"], rows.map((row) => [
        link(row.label), make("span", { className: `trust ${row.trust}` }, row.trust), row.examples, row.suggested,
        row.right, row.trust === "unknown" ? "" : leastRight(row), row.average_precision.toFixed(2)])),
    ];
  },
  skipped: () => [data.skipped.length ? table(["File", "Reason"], data.skipped) : "Every file was read."],
};

function show(view) {
  state.view = view;
  if (!$(view).hasChildNodes()) $(view).append(...VIEWS[view]());
  for (const button of document.querySelectorAll("nav button")) {
    $(button.dataset.view).hidden = button.dataset.view !== view;
    button.ariaCurrent = button.dataset.view === view ? "page" : null;
  }
}
