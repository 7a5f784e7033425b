// The filters. What the page shows follows from its address: #kind=values&search=words&case=suite.model.name

const TYPING_PAUSE_MS = 120;

const models = new Map([...document.querySelectorAll(".model")].map((element) => [element, new Model(element)]));
const kinds = [...document.querySelectorAll("#kinds button")];
const search = document.getElementById("search");
const shownCount = document.getElementById("shown");
const more = document.getElementById("more");
let mostShown = Number(more.dataset.first);
let typing;

const address = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

// A command has a case's id in quotes.
const searchedWords = () => (address("search").toLowerCase().match(/\S+/g) ?? []).map((word) => word.replace(/^['"]|['"]$/g, ""));

function setAddress(changes, { replace }) {
  const state = { kind: address("kind"), search: address("search"), case: address("case"), ...changes };
  const hash = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
  if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", hash);
}

function applyFilters() {
  const kind = address("kind"), words = searchedWords();
  const found = [...models.values()].filter((model) =>
    (!kind || model.kinds.includes(kind)) && (!words.length || model.matches(words).includes(true)));
  const shown = new Set(found.slice(0, mostShown));
  if (found.length === 1) found[0].element.open = true;
  for (const model of models.values()) {
    model.element.hidden = !shown.has(model);
    if (model.element.open && shown.has(model)) model.show(words);
  }
  for (const button of kinds) button.setAttribute("aria-pressed", button.dataset.kind === kind);
  const part = shown.size < found.length ? `; the first ${shown.size} are listed` : "";
  const all = `${models.size} ${models.size === 1 ? "model" : "models"}`;
  shownCount.value = kind || words.length ? `Found ${found.length} of ${all}${part}` : `${all}${part}`;
  more.hidden = !part;
  more.textContent = `List the other ${found.length - shown.size}`;
}

function revealCase(id) {
  for (const model of models.values()) {
    const element = id.startsWith(`${model.name}.`) && model.cases.find((one) => idOf(one) === id);
    if (!element) continue;
    model.element.hidden = false;
    model.element.open = element.open = true;
    model.show(searchedWords());
    element.firstElementChild.focus({ preventScroll: true });
    (element === model.cases[0] ? model.element : element).scrollIntoView();
    return;
  }
  shownCount.value = `This run has no case ${id}`;
}

function followAddress() {
  clearTimeout(typing);
  search.value = address("search");
  applyFilters();
  if (address("case")) revealCase(address("case"));
}

for (const button of kinds) {
  button.addEventListener("click", () => {
    const kind = button.dataset.kind === address("kind") ? "" : button.dataset.kind;
    setAddress({ kind, case: "" }, { replace: false });
    applyFilters();
  });
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    // One search is one step of the history, however many letters it has.
    setAddress({ search: search.value, case: "" }, { replace: Boolean(address("search") && search.value) });
    applyFilters();
  }, TYPING_PAUSE_MS);
});

more.addEventListener("click", () => {
  const listed = new Set(document.querySelectorAll(".model:not([hidden])"));
  mostShown = Infinity;
  applyFilters();
  [...models.keys()].find((element) => !element.hidden && !listed.has(element))?.firstElementChild.focus();
});

document.addEventListener("toggle", ({ target }) => {
  if (!target.open) return;
  if (models.has(target)) models.get(target).show(searchedWords());
  else if (!target.hidden) completeCase(target);
}, true);

// The address names the case that the reader opened last. A click comes before the opening.
document.addEventListener("click", ({ target }) => {
  const element = target.closest("summary")?.parentElement;
  if (!element) return;
  const opened = models.has(element) ? models.get(element).cases.find((one) => one.open && !one.hidden) : element;
  setAddress({ case: opened && !element.open ? idOf(opened) : "" }, { replace: true });
});

addEventListener("popstate", followAddress);
followAddress();
