const table = document.getElementById("scans");
const headings = [...table.tHead.rows[0].cells];

function valueOf(cell) {
  const first = cell.firstChild;
  const text = first && first.nodeType === Node.TEXT_NODE ? first.data : "";
  if (!cell.classList.contains("number")) return text || null;
  const number = parseFloat(text);
  return Number.isNaN(number) ? null : number;
}

// A scan without a figure comes last in either direction.
function compare(one, other, sign) {
  if (one === null || other === null) return (one === null) - (other === null);
  return sign * (typeof one === "number" ? one - other : one.localeCompare(other, undefined, { numeric: true }));
}

function sort() {
  const column = headings.findIndex((heading) => heading.hasAttribute("aria-sort"));
  const sign = headings[column].getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const pairs = [...table.tBodies[0].rows].map((row) => [valueOf(row.cells[column]), row]);
  pairs.sort(([one], [other]) => compare(one, other, sign));
  for (const [, row] of pairs) table.tBodies[0].append(row);
}

function sortBy(heading) {
  const [first, second] = heading.classList.contains("number") ? ["descending", "ascending"] : ["ascending", "descending"];
  const order = heading.getAttribute("aria-sort") === first ? second : first;
  for (const each of headings) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);
  sort();
}

for (const heading of headings) heading.querySelector("button")?.addEventListener("click", () => sortBy(heading));

document.getElementById("region").addEventListener("change", (event) => {
  for (const cell of table.querySelectorAll("[data-regions]")) {
    cell.textContent = cell.dataset.regions.split("|")[event.target.selectedIndex];
  }
  sort();
});

sortBy(headings.find((heading) => heading.classList.contains("number")));
