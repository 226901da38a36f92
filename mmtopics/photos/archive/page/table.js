// Saving the decisions as a table, under a name that the page's command can give.

// A browser numbers a download whose name is taken, and does not tell the page. So no name is used twice.
const LAST_TABLE = "mmtopics table", TAB_MARK = Math.random().toString(36).slice(2, 6);
const THIS_PAGE = `${data.key} ${data.made}`;
const nextNumber = () => (items.get(LAST_TABLE)?.number ?? 0) + 1;
const nextName = () => `review-${nextNumber()}-${TAB_MARK}.csv`;

// The table that has every decision, or will once it is saved. Another page's may lack some, or have old paths.
function tableName(isSaved) {
  const last = items.get(LAST_TABLE);
  return isSaved && last?.page === THIS_PAGE ? last.name : nextName();
}

function saveTable() {
  recall();
  // The apostrophe keeps a spreadsheet from running the text, and mmtopics takes it off again.
  const cell = (text) => `"${text.replace(/^(?=[=+\-@'])/, "'").replaceAll('"', '""')}"`;
  const lines = ["file,id,label,decision,sha256,time"], name = nextName();
  for (const picture of pictures) {
    const add = (label, verdict, time) =>
      lines.push([picture.file, picture.id, label, verdict, picture.sha256, time].map(cell).join(","));
    for (const label of picture.own) add(label, "kept", "");
    for (const decision of decisionsOf(picture)) {
      const { label, verdict, time } = decision;
      add(label, verdict === "deleted" ? "rejected" : verdict, time);
      if (isUnsaved(decision)) store(picture, { ...decision, saved: { label, verdict, time } });
    }
  }
  putItem(LAST_TABLE, { page: THIS_PAGE, number: nextNumber(), name });
  const file = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
}
