// The grid of states, with its key: a heat map, or bars if it has one axis.
class Grid {
  // matplotlib's cividis, and Okabe and Ito's colours.
  static SHADES = [[0, 34, 78], [67, 78, 108], [125, 124, 120], [188, 174, 108], [254, 232, 56]];
  static SERIES = [[0, 114, 178], [230, 159, 0], [86, 180, 233], [204, 121, 167], [240, 228, 66], [102, 102, 102]];
  static GOAL = [0, 133, 97];
  static TERMINAL = [215, 215, 215];
  static MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

  constructor(explorer, box) {
    const { grid, actions } = explorer.data;
    Object.assign(this, grid, { explorer, box, isBars: grid.cells.length === 1 });
    this.column = grid.cells.at(-1);
    this.row = this.isBars ? this.column.map(() => 0) : grid.cells[0];
    [this.rows, this.columns] = [this.row, this.column].map((x) => x.reduce((a, b) => Math.max(a, b)) + 1);
    this.canvas = Object.assign(make("canvas"), { tabIndex: 0, role: "img", ariaLabel: "The states; arrow keys move" });
    this.canvas.onclick = (event) => explorer.select(this.stateAt(event));
    this.canvas.onmousemove = (event) => (this.canvas.title = explorer.data.names[this.stateAt(event)]);
    this.canvas.onkeydown = (event) => this.move(event);
    const hasPolicy = actions.length > 1 && explorer.data.drawn.includes(1);
    this.valueName = explorer.data.headings[0].at(-1);
    this.colouring = make("select", [this.valueName, "action"].map((x) => make("option", x)));
    this.colouring.selectedIndex = Number(this.isBars && hasPolicy);
    this.colouring.onchange = () => this.draw();
    const controls = make("div.controls", hasPolicy && make("label", "colour by ", this.colouring));
    if (this.layers.length > 1) {
      this.chooser = this.layers.length <= 1000 ? make("select", this.layers.map((x) => make("option", x))) : make("output");
      this.chooser.onchange = () => explorer.select(this.nearest(...this.place(explorer.selected), this.chooser.selectedIndex));
      controls.append(make("label", "at ", this.chooser));
    }
    this.key = make("div.key");
    this.cursor = make("div.selection");
    box.append(this.canvas, this.cursor, this.key, controls);
    addEventListener("resize", () => this.draw());
  }

  static shade(share) {
    const place = Number.isNaN(share) ? 2 : Math.min(Math.max(share, 0), 1) * 4;
    const low = Math.min(Math.floor(place), 3);
    return Grid.SHADES[low].map((x, at) => Math.round(x + (Grid.SHADES[low + 1][at] - x) * (place - low)));
  }

  static short(value) {
    const text = Math.abs(value) >= 1000 && Math.abs(value) < 1e7 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
    return text.replace("-", "−").replace("Infinity", "∞").replace("NaN", "?");
  }

  place(state) {
    return [this.row[state], this.column[state]];
  }

  states(layer = this.layer[this.explorer.selected]) {
    return this.explorer.data.order.filter((state) => this.layer[state] === layer);
  }

  nearest(row, column, layer) {
    const distance = (state) => Math.hypot(this.row[state] - row, this.column[state] - column);
    return this.states(layer).reduce((a, b) => (distance(b) < distance(a) ? b : a));
  }

  stateAt({ offsetX, offsetY }) {
    const { left, top, width, height } = this.frame;
    return this.nearest(this.isBars ? 0 : (offsetY - top) / height - 0.5, (offsetX - left) / width - 0.5);
  }

  move(event) {
    if (!Grid.MOVES[event.key]) return;
    event.preventDefault();
    const [[down, along], [row, column]] = [Grid.MOVES[event.key], this.place(this.explorer.selected)];
    const ahead = (x) => (this.row[x] - row) * down + (this.column[x] - column) * along;
    const line = this.states().filter((x) => ahead(x) > 0 && (down ? this.column[x] === column : this.row[x] === row));
    if (line.length) this.explorer.select(line.reduce((a, b) => (ahead(b) < ahead(a) ? b : a)));
  }

  value(state) {
    const text = this.explorer.view.v(this.explorer.data.v.length - 1, state);
    return Number(text.split("≈").at(-1).replaceAll("−", "-").replace("∞", "Infinity"));
  }

  actionsOf(state) {
    const { explorer } = this;
    return explorer.choices(state).filter(explorer.view.isDrawn).map((x) => explorer.data.action[x]);
  }

  // Sizes the canvas to its box, leaving margins for the axes.
  layOut() {
    const whole = Math.min(this.box.clientWidth, 640);
    const pen = this.canvas.getContext("2d");
    const [down] = this.axes;
    const longest = down?.labels && !this.isBars ? Math.max(...down.labels.map((x) => x.length)) : this.isBars ? 6 : String(down?.first + down?.count).length;
    const [left, bottom] = down ? [26 + 7 * Math.min(longest, 10), 40] : [3, 3];
    const width = Math.min((whole - left - 4) / this.columns, 96);
    const height = this.isBars ? 230 : Math.min(Math.max(width, 100 / this.rows), 96, 560 / this.rows);
    const size = (this.size = [left + width * this.columns + 4, 8 + height * this.rows + bottom].map(Math.floor));
    // Twice the pixels, at least, for print.
    const scale = Math.max(devicePixelRatio, 2);
    [this.canvas.width, this.canvas.height] = size.map((x) => x * scale);
    this.canvas.style.width = `${size[0]}px`;
    pen.scale(scale, scale);
    pen.textBaseline = "middle";
    this.frame = { left, top: 8, width, height };
    return pen;
  }

  // Paints the cells only if they have changed, since there may be very many.
  draw() {
    const { view, selected } = this.explorer;
    const depends = [view, this.layer[selected], this.colouring.selectedIndex, this.box.clientWidth];
    if (depends.some((x, at) => x !== this.painted?.[at])) this.paint();
    this.painted = depends;
    const [x, y, w, h] = this.rectangle(selected);
    const grow = Math.max(0, (10 - Math.min(w, h)) / 2);
    // In shares of the canvas, which print may shrink.
    const share = (length) => `calc(min(100cqw, ${this.size[0]}px) * ${length / this.size[0]})`;
    const [left, top, width, height] = [x - grow, y - grow, w + 2 * grow, h + 2 * grow].map(share);
    Object.assign(this.cursor.style, { left, top, width, height });
    if (this.chooser) this.chooser.value = this.layers[this.layer[selected]];
  }

  rectangle(state) {
    const { left, top, width, height } = this.frame;
    return [left + this.column[state] * width, top + this.row[state] * height, Math.max(width, 1), Math.max(height, 1)];
  }

  paint() {
    const { explorer, isBars } = this;
    const { actions, starts, actionCounts } = explorer.data;
    const [pen, states] = [this.layOut(), this.states()];
    const { top, width, height } = this.frame;
    const acting = states.filter((state) => actionCounts[state]);
    const values = new Map(acting.map((state) => [state, this.value(state)]));
    const finite = [...values.values()].filter(Number.isFinite);
    const [least, most] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0] ?? 0));
    // Bars rise from 0, unless they would then all look alike.
    const margin = (most - least) / 10;
    const isFar = margin > 0 && Math.min(Math.abs(least), Math.abs(most)) > 30 * margin;
    const base = isFar ? least - margin : 0;
    const [floor, ceiling] = [Math.min(least, base), Math.max(most, base)];
    const level = (value) => top + height * Math.min(Math.max((ceiling - value) / (ceiling - floor || 1), 0), 1);
    const isByAction = this.colouring.selectedIndex === 1;
    const used = isByAction ? [...new Set(acting.map((x) => this.actionsOf(x)[0]))].filter((x) => x >= 0).sort((a, b) => a - b) : [];
    const isFew = used.length <= Grid.SERIES.length;
    const ofAction = (x) => (isFew ? Grid.SERIES[actions.length <= Grid.SERIES.length ? x : used.indexOf(x)] : Grid.shade((x - used[0]) / (used.at(-1) - used[0])));
    const [gap, size] = [Number(Math.min(width, height) >= 8), Math.min(15, Math.max(9, Math.min(width, height) / 3.8))];
    const fits = (text) => pen.measureText(text).width <= width - 3;
    let hasNames = false;
    const endings = new Map();
    pen.textAlign = "center";
    pen.font = `${size}px system-ui, sans-serif`;

    for (const state of states) {
      let [x, y, w, h] = this.rectangle(state);
      let colour, lines;
      if (values.has(state)) {
        const [value, own] = [values.get(state), isByAction || width > 9 ? this.actionsOf(state) : []];
        colour = (isByAction ? ofAction(own[0]) : Grid.shade((value - least) / (most - least))) ?? Grid.TERMINAL;
        const names = own.map((a) => this.arrows[a] ?? this.shortNames[a]);
        const signs = [names.join(this.arrows.length ? "" : " "), `${names[0]}…`].find(fits) ?? names.join(" ");
        lines = isBars || width <= 9 ? [] : [Grid.short(value), signs].filter(fits).slice(h > 2.6 * size ? 0 : -1);
        hasNames ||= !this.arrows.length && actions.length > 1 && signs !== "" && lines.includes(signs);
        if (isBars) [y, h] = [Math.min(level(value), level(base)), Math.max(Math.abs(level(value) - level(base)), 3)];
      } else {
        const [amount, isGoal] = this.arrivals[state] ?? [];
        [colour, lines] = isGoal ? [Grid.GOAL, ["★"]] : [Grid.TERMINAL, ["■"]];
        endings.set(lines[0], (endings.get(lines[0]) ?? new Set()).add(amount));
        if (isBars) [y, h] = [level(base) - 7, 14];
      }
      pen.fillStyle = `rgb(${colour})`;
      pen.fillRect(x, y, w - gap + (gap ? 0 : 0.4), h - gap + (gap ? 0 : 0.4));
      if (Math.min(w, h) <= 9) continue;
      pen.fillStyle = 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2] > 128 ? "#1a1a1a" : "white";
      lines.filter(fits).forEach((text, at) => pen.fillText(text, x + w / 2, y + h / 2 + (at - (lines.length - 1) / 2) * size * 1.25));
    }

    const marked = starts.filter((state) => this.layer[state] === this.layer[explorer.selected]);
    for (const [x, y, w, h] of marked.map((state) => this.rectangle(state))) {
      const inset = isBars || Math.min(w, h) < 12 ? w / 2 : Math.min(w, h) < 60 ? 3 : 11;
      pen.beginPath();
      pen.arc(x + inset, y + (isBars ? h : Math.min(inset, h / 2)), 4.5, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: "white", strokeStyle: "#1a1a1a", lineWidth: 2 }).fill();
      pen.stroke();
    }
    this.drawAxes(pen, isBars && (isFar ? [least, most] : [floor, ceiling, ...(Math.min(-floor, ceiling) > margin ? [0] : [])]).map((x) => [Grid.short(x), level(x)]));

    const swatch = (style, text, sign = "") => {
      const sample = make("i", sign);
      Object.assign(sample.style, style);
      return make("span", sample, text);
    };
    const ramp = (name, low, high) => make("span", `${name}: ${low}`, make("i.ramp"), high);
    const ending = ([sign, amounts]) => {
      const known = amounts.size <= 3 && !amounts.has(undefined);
      const paid = known ? `, ${this.noun} ${[...amounts].join(" or ")} on arrival${explorer.view.movesRewards ? " as set" : ""}` : "";
      const look = sign === "★" ? { background: `rgb(${Grid.GOAL})`, color: "white" } : { background: `rgb(${Grid.TERMINAL})` };
      return swatch(look, `terminal${paid}`, sign);
    };
    this.key.replaceChildren(...make("div",
      !isByAction ? ramp(this.valueName, Grid.short(least), Grid.short(most))
        : isFew ? used.map((x) => swatch({ background: `rgb(${ofAction(x)})` }, actions[x]))
        : ramp("action", actions[used[0]], actions[used.at(-1)]),
      marked.length > 0 && swatch({ border: "2px solid #1a1a1a", borderRadius: "50%", scale: 0.7 }, "start"),
      swatch({ border: "2px solid #d55e00" }, "selected"),
      [...endings].map(ending),
      this.axes.length > 0 && states.length < this.rows * this.columns && swatch({ border: "1px dotted #999" }, "not reached"),
      !this.axes.length && make("span", "The states are in order, row by row."),
      hasNames && make("span", "A cell names its actions, as far as there is room."),
      width > 9 && this.arrows.map((x, at) => make("span", `${x} ${actions[at]}`)),
    ).children);
  }

  // `levels` has the text and the height of each tick of the bars.
  drawAxes(pen, levels) {
    if (!this.axes.length) return;
    const { left, top, width, height } = this.frame;
    const [down, along, bottom] = [this.axes[0], this.axes.at(-1), top + height * this.rows];
    const label = (axis, at) => axis.labels?.[at] ?? String(axis.first + axis.step * at).replace("-", "−");
    const ticks = (axis, count, room) => {
      const stride = range(0, 30).map((n) => [1, 2, 5][n % 3] * 10 ** Math.floor(n / 3)).find((x) => x >= room);
      const first = axis.labels ? 0 : (((-axis.first * axis.step) % stride) + stride) % stride;
      return range(0, Math.max(Math.ceil((count - first) / stride), 0)).map((n) => first + n * stride);
    };
    Object.assign(pen, { fillStyle: "#555", font: "12px system-ui, sans-serif" });
    const widest = Math.max(...(along.labels ?? [0, this.columns - 1].map((at) => label(along, at))).map((x) => pen.measureText(x).width));
    for (const at of ticks(along, this.columns, (widest + 10) / width)) {
      const x = Math.min(left + (at + 0.5) * width, left + this.columns * width + 4 - widest / 2);
      pen.fillText(label(along, at), x, bottom + 15);
    }
    pen.fillText(along.name, left + (width * this.columns) / 2, bottom + 32);
    pen.textAlign = "right";
    const sides = levels || ticks(down, this.rows, 20 / height).map((at) => [label(down, at), top + (at + 0.5) * height]);
    for (const [text, y] of sides) pen.fillText(text, left - 6, y, left - 22);
    pen.textAlign = "center";
    pen.rotate(-Math.PI / 2);
    pen.fillText(levels ? this.valueName : down.name, -(top + bottom) / 2, 8);
  }
}
