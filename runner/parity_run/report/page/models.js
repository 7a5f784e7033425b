// One model's row. Its cases stay text, in a <noscript>, until the reader opens it.

const ENTITIES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#34;": '"', "&#39;": "'" };

const idOf = (caseElement) => caseElement.querySelector("a").textContent;

class Model {
  #markup;
  #texts;
  #cases;

  constructor(element) {
    this.element = element;
    element.classList.remove("later");
    this.name = element.querySelector(".name").textContent;
    this.kinds = element.dataset.kinds.split(" ");
    this.#markup = element.querySelector("noscript");
  }

  // For each case, whether it has all of these lower-case words.
  matches(words) {
    this.#texts ??= this.#markup.textContent.split("<details").slice(1).map((markup) =>
      markup.replace(/<dt>\w+|<[^>]*>/g, " ").replace(/&[#\w]+;/g, (entity) => ENTITIES[entity]).toLowerCase());
    return this.#texts.map((text) => words.every((word) => text.includes(word)));
  }

  get cases() {
    if (!this.#cases) {
      const holder = html("div", { class: "cases" });
      holder.innerHTML = this.#markup.textContent; // the page's own mark-up, in which every name is escaped
      this.#cases = [...holder.querySelectorAll(".case")];
      holder.append(html("p", { class: "quiet unmatched" }));
      this.element.append(holder);
    }
    return this.#cases;
  }

  // Shows the cases that have these words.
  show(words) {
    const matching = this.matches(words), shown = this.cases.filter((_, n) => matching[n]);
    this.cases.forEach((element, n) => (element.hidden = !matching[n]));
    if (words.length && shown.length === 1) shown[0].open = true;
    const hidden = this.cases.length - shown.length;
    this.element.querySelector(".unmatched").textContent = hidden ? `The search hides ${hidden} of its ${this.cases.length} cases.` : "";
    drawPlots(this.element.querySelector(".cases"));
    shown.filter((element) => element.open).forEach(completeCase);
  }
}

function drawPlots(parent) {
  const place = parent.querySelector(":scope > [data-plots]");
  place?.replaceWith(...plotsOf(JSON.parse(place.dataset.plots)));
}

// Adds what needs scripts: the case's address, the Copy buttons and the plots.
function completeCase(element) {
  const link = element.querySelector("a");
  if (link.href) return;
  link.href = `#${new URLSearchParams({ case: idOf(element) })}`;
  for (const code of element.querySelectorAll("[data-copy]")) {
    const button = html("button", { "aria-label": `Copy ${code.dataset.copy}` }, "Copy");
    button.addEventListener("click", () => copy(code, button));
    const row = html("div", { class: "copyable" });
    code.replaceWith(row);
    row.append(code, button);
  }
  drawPlots(element);
}

// navigator.clipboard is missing on plain HTTP, which is how many CI servers show their artefacts.
function copy(code, button) {
  getSelection().selectAllChildren(code);
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
}
