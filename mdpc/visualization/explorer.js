// The search box, the table, and the panel of the selected state, from explorer.py's data.
// Only text is ever written to the page.
"use strict";
const byId = (id) => document.getElementById(id);
const each = (selector, act) => document.querySelectorAll(selector).forEach(act);
const range = (start, stop) => Array.from({ length: stop - start }, (_, at) => start + at);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const equals = (text, sign = "=") => (text.startsWith("≈") ? ` ${text}` : ` ${sign} ${text}`);

// `kind` is a tag and its classes, as in "td.best".
function make(kind, ...children) {
  const [name, ...classes] = kind.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// As `cell` and `breakable` in markup.py.
const breakable = (text) => text.split(/(?<=,)(?=\S)/).map((x, at) => [at > 0 && make("wbr"), together(x)]);
// A sign stays on the line of its number.
const together = (text) =>
  text.split(/((?:π [=≈]|≈|★) [^\s,]{1,12}(?![^\s,]))/).map((x, at) => (at % 2 ? make("span.together", x) : x));
const cell = (text, kind = "") =>
  make(`td${kind}${/[^\s,]{13}/.test(text) ? ".long" : ""}`, breakable(text));

function cumulative(counts) {
  const sums = [0];
  for (const count of counts) sums.push(sums.at(-1) + count);
  return sums;
}

async function unpacked(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (x) => x.charCodeAt(0));
  const reader = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(reader).json();
}

class Explorer {
  static PAGE = 50;
  // A table of more choices than this has a row for each state instead.
  static MOST_CHOICES = 120;
  static MOST_CHOICES_ON_A_PHONE = 8;
  static FIRST_TERMS = 4;

  constructor(data) {
    this.data = data;
    this.count = data.order.length;
    this.firstChoice = cumulative(data.listedCounts);
    this.firstTerm = cumulative(data.shownCounts ?? []);
    this.successors = cumulative(data.steps ?? []).slice(1);
    this.selected = data.selected;
    this.unfolded = new Set();
    this.matches = data.order;
    this.shown = Explorer.PAGE;
    // The numbers as solved. A slider puts others in `view`.
    this.view = this.solved = {
      v: (column, state) => data.v[column][state],
      q: (column, choice) => data.q[column][choice],
      sign: data.isNumeric ? "≈" : "=",
      mark: (choice) => data.marks[choice],
      isDrawn: (choice) => data.drawn[choice],
    };
    this.grid = data.grid && new Grid(this, byId("grid"));
    byId("search").addEventListener("input", () => this.search(byId("search").value));
    each(".live [id^=state-]", (x) => (x.onclick = () => this.select(Number(x.id.split("-")[1]))));
    addEventListener("beforeprint", () => this.showTable(Math.max(this.shown, 1000)));
    matchMedia("(width < 600px)").addEventListener("change", () => this.showTable());
    addEventListener("afterprint", () => this.showTable());
  }

  choices(state) {
    return range(this.firstChoice[state], this.firstChoice[state + 1]);
  }

  actionName(choice) {
    return this.data.actions[this.data.action[choice]];
  }

  show(view = this.view) {
    this.view = view;
    this.grid?.draw();
    this.showState();
    this.showTable();
  }

  select(state) {
    this.selected = state;
    this.show();
  }

  // Each word must be a whole part of the name, as `x=1` is not of `x=15`; failing that, any piece.
  search(query) {
    const { names, order } = this.data;
    const parts = (text) => text.toLowerCase().replace(/\s*=\s*/g, "=").split(/[\s,]+/).filter(Boolean);
    this.keys ??= order.map((state) => `,${parts(names[state])},`);
    const words = parts(query);
    const having = (pieces) => order.filter((_, at) => pieces.every((x) => this.keys[at].includes(x)));
    const exact = [order.find((state) => names[state] === query.trim()) ?? order[this.keys.indexOf(`,${words},`)]];
    const whole = having(words.map((word) => `,${word},`));
    this.matches = [...new Set([...exact, ...(whole.length ? whole : having(words))])].filter((x) => x >= 0);
    this.shown = Explorer.PAGE;
    const found = this.matches.length ? counted(this.matches.length, "state") : "no state";
    byId("found").textContent = words.length ? found : "";
    this.select(words.length ? (this.matches[0] ?? this.selected) : this.selected);
  }

  link(state) {
    const name = breakable(this.data.names[state]);
    if (state >= this.count) return name;
    const link = make("a", name);
    link.href = "#state";
    link.onclick = (event) => {
      event.preventDefault();
      this.select(state);
      byId("state").scrollIntoView({ block: "nearest" });
    };
    return link;
  }

  unknown(letter, about, later = 0) {
    const { step } = this.data.form;
    return make("span.term", make("var", letter), step !== null && make("sub", step + later), "(", about, ")");
  }

  // A choice's reward plus the discounted values of its successors.
  backup(choice) {
    const { chances, rewards, termCounts, form } = this.data;
    let isRounded = false;
    const number = (text) => ((isRounded ||= text.startsWith("≈")), text.replace("≈", ""));
    const factor = (text) => (text === "1" ? "" : /^\d+\/\d+$/.test(text) ? `(${text})·` : `${number(text)}·`);
    const places = range(this.firstTerm[choice], this.firstTerm[choice + 1]);
    const chance = (at) => chances[0][chances[1][at]];
    const terms = places.map((at) => make("span.term", factor(chance(at)), this.unknown(form.letters[0], this.link(this.successors[at]), 1)));
    const isPlain = places.length === 1 && chance(places[0]) === "1";
    if (termCounts[choice] > places.length) {
      // A sum that is too long to hold has its likeliest terms first, and unfolds on a click.
      const isFolded = !this.unfolded.has(choice) && terms.length > Explorer.FIRST_TERMS;
      if (isFolded) terms.length = Explorer.FIRST_TERMS;
      const rest = make(isFolded ? "a.remark" : "span.remark", `… ${counted(termCounts[choice] - terms.length, "more term")}`);
      const unfold = (event) => (event.preventDefault(), this.unfolded.add(choice), this.showState());
      terms.push(make("span", isFolded ? Object.assign(rest, { href: "#state", onclick: unfold }) : rest));
    }
    const future = terms.map((term, at) => (at ? [" ", make("span.term", "+ ", [...term.childNodes])] : term));
    if (form.discount !== "1" && terms.length) {
      terms[0].prepend(factor(form.discount), isPlain ? "" : "(");
      if (!isPlain) future.flat().at(-1).append(")");
    }
    const reward = number(rewards[0][rewards[1][choice]]);
    let now = reward === "0" ? "" : reward;
    if (form.letters[0] === "h") now = [now, now ? " − " : "−", this.unknown("g", "s")];
    const sum = terms.length ? [now, now && " + ", future] : now || "0";
    return [isRounded ? " ≈ " : " = ", sum];
  }

  showState() {
    const { data, view, selected: state } = this;
    const [ofState, ofChoice] = data.headings;
    const choices = this.choices(state);
    const facts = (headings, text) =>
      headings.map((name, at) => make("span.fact", name, make("b", together(equals(text(at), view.sign)))));
    const actions = choices.map((choice) =>
      make(
        view.isDrawn(choice) ? "div.action.best" : "div.action",
        make("div.line", make("b", this.actionName(choice)), make("span.mark", view.mark(choice)),
          facts(ofChoice, (at) => view.q(at, choice))),
        !data.fault && make("div.equation", this.unknown(data.form.letters[1], "s, a"), this.backup(choice)),
      ),
    );
    const rest = data.actionCounts[state] - choices.length;
    const rule = make("div.equation", this.unknown(data.form.letters[0], "s"), " = ", data.form.rule);
    const list = make("div.actions", actions, rest > 0 && make("p.remark", `and ${counted(rest, "more action")}, none better`));
    const scrolled = this.listed === state && byId("state").querySelector(".actions")?.scrollTop;
    byId("state").replaceChildren(
      make("div.line", make("h3", breakable(data.names[state])),
        data.starts.includes(state) && make("span.remark", "start"), facts(ofState, (at) => view.v(at, state))),
      choices.length ? rule : make("p.remark", "No action is taken here."),
      data.fault ? make("p.remark", data.fault) : "",
      list,
    );
    const best = list.querySelector(".best");
    const isHidden = best && best.offsetTop + best.offsetHeight > list.clientHeight;
    list.scrollTop = scrolled || (isHidden ? best.offsetTop : 0);
    this.listed = state;
    each(".live [id^=state-]", (x) => x.classList.toggle("selected", x.id === `state-${state}`));
  }

  showTable(most = this.shown) {
    const { data, view } = this;
    const [ofState, ofChoice] = data.headings;
    const isByChoice = data.action.length <= (innerWidth < 600 ? Explorer.MOST_CHOICES_ON_A_PHONE : Explorer.MOST_CHOICES);
    const rows = this.matches.slice(0, most).map((state) => {
      const name = cell(data.names[state]);
      name.replaceChildren(this.link(state));
      const head = [name, ofState.map((_, at) => cell(view.v(at, state), ".v"))];
      const choices = this.choices(state);
      const first = state === this.selected ? "tr.first.selected" : "tr.first";
      if (!choices.length) return make(first, head, cell("terminal", ".remark"));
      if (!isByChoice) {
        const marked = choices.filter(view.mark).map((x) => this.actionName(x) + view.mark(x).replace(/★.*/, "").replace(/.+/, " ($&)"));
        const more = marked.length > 4 ? ` and ${marked.length - 4} more` : "";
        return make(first, head, cell(marked.slice(0, 4).join(", ") + more));
      }
      return choices.map((choice, nth) => {
        const kind = view.isDrawn(choice) ? ".best" : "";
        return make(nth ? "tr" : first, nth ? range(0, 1 + ofState.length).map(() => make("td")) : head,
          cell(this.actionName(choice), `${kind}.name`),
          ofChoice.map((_, at) => cell(view.q(at, choice), `${kind}.q`)), cell(view.mark(choice), `${kind}.mark`));
      });
    });
    const headings = ["state", ...ofState, ...(isByChoice ? ["action", ...ofChoice, ""] : ["policy"])];
    const table = make("table", make("thead", make("tr", headings.map((x) => make("th", x)))), make("tbody", rows));
    if (headings.length > 5) stackable(table, headings);
    const rest = this.matches.length - rows.length;
    const more = make("button", "Show more");
    more.onclick = () => this.showTable((this.shown *= 4));
    const box = make("div.scrolls", table, rest > 0 && make("p.remark", `${counted(rest, "more state")} `, more));
    const scrolled = byId("table").firstChild?.scrollTop;
    byId("table").replaceChildren(box);
    box.scrollTop = scrolled;
  }
}

// On a phone, each row of a wide table becomes a list of labelled cells.
function stackable(table, headings) {
  table.classList.add("wide");
  for (const row of table.tBodies[0].rows) [...row.cells].forEach((x, at) => (x.dataset.label = headings[at]));
}

addEventListener("DOMContentLoaded", async () => {
  each("table.wide", (x) => stackable(x, [...x.tHead.rows[0].cells].map((y) => y.textContent)));
  const explorer = byId("states") && new Explorer(await unpacked("states"));
  document.body.classList.add("ready");
  if (byId("slider")) connectSlider(explorer);
  else explorer?.show();
});
