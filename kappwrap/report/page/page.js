"use strict";
const byId = (id) => document.getElementById(id);

// Diffs are coloured when they are opened, so that thousands of closed ones cost nothing.
function colour(details) {
  const diff = details.querySelector(".diff");
  if (!diff || diff.firstElementChild) return;
  const classes = { "+": "add", "-": "destroy", "@": "hunk" };
  const lines = diff.textContent.split("\n").map((textContent) =>
    Object.assign(document.createElement("span"), { textContent, className: classes[textContent[0]] ?? "" }));
  diff.replaceChildren(...lines);
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const unreadyOnly = byId("unready").checked;
  const rows = byId("rows").querySelectorAll("tbody tr");
  let shown = 0;
  for (const row of rows) {
    const text = (row.searchText ??= row.textContent.toLowerCase());
    row.hidden = (unreadyOnly && row.dataset.status === "ready") || !words.every((word) => text.includes(word));
    shown += !row.hidden;
  }
  byId("count").textContent = shown === rows.length ? shown : `${shown} of ${rows.length}`;
}

// Only the parts that changed are replaced, and what the reader opened or focused stays so.
const received = new Map();
function update(fresh) {
  document.title = fresh.title;
  for (const part of fresh.querySelectorAll("[data-part]")) {
    const old = byId(part.id);
    if (received.get(part.id) === part.outerHTML) continue;
    received.set(part.id, part.outerHTML);
    const focused = old.contains(document.activeElement) && document.activeElement.closest("details")?.id;
    for (const details of part.querySelectorAll("details")) details.open = byId(details.id)?.open ?? details.open;
    old.className = part.className;
    old.replaceChildren(...part.childNodes);
    if (focused) byId(focused)?.querySelector("summary").focus();
  }
  refresh();
}

function refresh() {
  document.querySelectorAll("details[open]").forEach(colour);
  filter();
}

async function follow() {
  try {
    const fresh = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    update(fresh);
    if ("live" in fresh.body.dataset) setTimeout(follow, 400);
  } catch {
    document.querySelector("h1 span").textContent = "no longer connected";
  }
}

document.addEventListener("toggle", (event) => colour(event.target), true);
document.addEventListener("input", filter);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
refresh();
if ("live" in document.body.dataset) follow();
