// Shows the columns that match the search, a page at a time.
const table = document.getElementById("columns");
const search = document.getElementById("search");
const more = document.getElementById("more");
const page = Number(table.dataset.page);
let limit = page;

function update() {
  const wanted = search.value.toLowerCase();
  let found = 0;
  for (const row of table.tBodies[0].rows) {
    const text = `${row.cells[0].textContent} ${row.cells[7].textContent}`.toLowerCase();
    row.hidden = !text.includes(wanted) || ++found > limit;
  }
  document.getElementById("count").textContent = `${Math.min(found, limit)} of ${found}`;
  more.disabled = found <= limit;
}

search?.addEventListener("input", () => { limit = page; update(); });
more?.addEventListener("click", () => { limit *= 4; update(); });
if (search?.value) update(); // A reload keeps what was typed.
