"use strict";
const form = document.getElementById("filters");
const rows = [...document.querySelectorAll("#findings tbody tr")].map((row) => [row, row.textContent.toLowerCase()]);

function filter() {
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  const chosen = [...form.querySelectorAll("select")].filter((select) => select.value);
  for (const [row, text] of rows) {
    row.hidden = !(words.every((word) => text.includes(word)) && chosen.every(({ name, value }) => row.dataset[name] === value));
  }
  form.elements.shown.value = `${rows.filter(([row]) => !row.hidden).length} of ${rows.length}`;
}

if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  filter();
}
