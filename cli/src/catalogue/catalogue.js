// The pages are readable without this script. It adds the database's address, the notice of expiry, the
// copy buttons and the search.
"use strict";

// The address goes into a command, so it is quoted for the shell, and any password is left out.
for (const span of document.querySelectorAll(".here")) {
  const url = new URL(span.dataset.path, location.href);
  const address = url.protocol === "file:" ? decodeURIComponent(url.pathname) : url.origin + url.pathname;
  const isPlain = /^[\w:/.-]+$/.test(address);
  span.textContent = isPlain ? address : `'${address.replaceAll("'", "'\\''")}'`;
}

// The index may have expired since the page was made.
if (new Date(document.getElementById("expiry").dateTime) <= Date.now()) {
  document.getElementById("expired").hidden = false;
  for (const claim of document.querySelectorAll(".until-expiry")) {
    claim.hidden = true;
  }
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
      // Browsers allow only secure pages to write to the clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

const search = document.getElementById("search");
if (search) {
  const rows = [...document.querySelectorAll(".matrix tbody tr")];
  const filter = () => {
    const terms = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      row.hidden = !terms.every((term) => row.dataset.words.includes(term));
    }
    document.getElementById("nothing").hidden = rows.some((row) => !row.hidden);
  };
  search.hidden = false;
  search.addEventListener("input", filter);
  // After the Back button, the browser restores the search text without an input event.
  addEventListener("pageshow", filter);
}
