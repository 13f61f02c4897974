// The pages read well without this script, which adds the search, the copy buttons and the URL.
"use strict";

// The URL goes into a command, so it is quoted, and loses any password.
const here = new URL(".", location.href);
const place = here.protocol === "file:" ? decodeURIComponent(here.pathname) : here.origin + here.pathname;
const quoted = /^[\w:/.-]+$/.test(place) ? place : `'${place.replaceAll("'", "'\\''")}'`;
for (const span of document.querySelectorAll(".here")) {
  span.textContent = quoted;
}

for (const listing of document.querySelectorAll(".listing")) {
  const button = listing.querySelector("button");
  const code = listing.querySelector("code");
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers lend the clipboard only to secure pages.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

const search = document.getElementById("search");
if (search) {
  const rows = [...document.querySelectorAll("#matrix tbody tr")];
  const filter = () => {
    const terms = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      row.hidden = !terms.every((term) => row.dataset.words.includes(term));
    }
    document.getElementById("nothing").hidden = rows.some((row) => !row.hidden);
  };
  search.hidden = false;
  search.addEventListener("input", filter);
  // Going back restores what was typed.
  addEventListener("pageshow", filter);
}
