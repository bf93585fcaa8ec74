// Moves the whole report with its slider. Formulas are evaluated in integers, since floats lose
// every digit in a polynomial of high degree.
function connectSlider(explorer) {
  const data = JSON.parse(byId("closed-forms").textContent);
  const [slider, menu, scale] = [byId("slider"), byId("breakpoints"), 10 ** data.decimals];
  const abs = (x) => (x < 0n ? -x : x);
  const SNAP_PIXELS = 7;
  const [setting, ...breakpoints] = data.points.map(({ fraction: [n, d], ...rest }) => (
    { n: BigInt(n), d: BigInt(d), value: Number(n) / Number(d), ...rest }));
  const solvedTexts = ["[data-start]", "[data-method]"].map((x) => document.querySelector(x).textContent);
  let current, isDragging;

  // A polynomial at n/d, times d to the given degree.
  function polynomial(coefficients, n, d, degree) {
    let sum = 0n;
    for (let power = degree, below = 1n; power >= 0; power--, below *= d) {
      sum = sum * n + BigInt(coefficients[power] ?? 0) * below;
    }
    return sum;
  }

  // An integer or a short decimal as it is; anything else rounded, but not before the point.
  function evaluate(form, { n, d, isExact }, most) {
    if (typeof form === "string") return form;
    const degree = Math.max(...form.map((part) => part.length)) - 1;
    const [top, bottom] = form.map((part) => polynomial(part, n, d, degree));
    if (bottom === 0n) return "no value";
    const isKnown = isExact || degree === 0;
    if (isKnown && top % bottom === 0n && abs(top / bottom) < 10n ** 21n) return String(top / bottom);
    const shift = 20 + abs(bottom).toString().length - abs(top).toString().length;
    const [above, below] = [shift, -shift].map((power) => 10n ** BigInt(Math.max(power, 0)));
    const digits = (top * above) / (bottom * below);
    const value = Number(`${digits}e${-shift}`);
    const ends = isKnown && (top * above) % (bottom * below) === 0n;
    if (ends && abs(digits).toString().replace(/0+$/, "").length <= (most < 6 ? most : 15)) return String(value);
    const whole = Math.floor(Math.log10(Math.abs(value))) + 1;
    return `≈ ${Number(value.toPrecision(Math.min(Math.max(most, whole), 15)))}`;
  }

  // The last lines of a node hold its numbers, which are centred anew.
  function relabel(node, texts) {
    const box = node.querySelector("ellipse, polygon").getBBox();
    [...node.querySelectorAll("text")].slice(-texts.length).forEach((line, at) => {
      line.textContent = texts[at];
      line.setAttribute("text-anchor", "middle");
      line.setAttribute("x", box.x + box.width / 2);
    });
  }

  function show(point) {
    const [region, known] = [data.regions[point.region], new Map()];
    const compute = (form, digits) => evaluate(data.forms[form], point, digits).replaceAll("-", "−");
    const text = (form) => known.get(form) ?? known.set(form, compute(form, data.digits)).get(form);
    const best = region.best && new Set(region.best);
    const live = {
      ...explorer.solved,
      sign: "=",
      v: (column, state) => text(region.v[column][state]),
      q: (column, choice) => text(region.q[column][choice]),
      ...(best && { mark: (choice) => (best.has(choice) ? data.mark : ""), isDrawn: (choice) => best.has(choice) }),
      movesRewards: data.movesRewards,
    };
    const view = point === setting ? explorer.solved : live;
    const [start, method] = point === setting ? solvedTexts : [text(region.start), "from the closed form"];
    current = point;
    slider.value = point.value;
    slider.setAttribute("aria-valuetext", point.text);
    if (menu) menu.selectedIndex = 1 + breakpoints.indexOf(point);
    each("[data-setting]", (x) => (x.textContent = equals(point.text)));
    each("[data-start]", (x) => (x.textContent = start));
    each("[data-method]", (x) => (x.textContent = method));
    byId("region").textContent = region.text;
    explorer.show(view);

    const labels = (names, forms, at) => names.map((x, column) => x.replace("its ", "") + equals(compute(forms[column][at], 4)));
    const [ofState, ofChoice] = explorer.data.headings;
    each(".live [id^=state-]", (x) => relabel(x, labels(ofState, region.v, x.id.split("-")[1])));
    each(".live [id^=choice-]", (node) => {
      const choice = Number(node.id.split("-")[1]);
      const [first, ...rest] = labels(ofChoice, region.q, choice);
      const mark = view.mark(choice);
      relabel(node, data.mixes ? [mark || "π = 0", first, ...rest] : [(mark ? "★ " : "") + first, ...rest]);
      each(`#${node.id}, .live .of-${choice}`, (x) => x.classList.toggle("best", Boolean(view.isDrawn(choice))));
    });
    each(".cursor", (cursor) => {
      const { low, high, left, right } = cursor.dataset;
      cursor.style.left = `${100 * (Number(left) + ((point.value - low) / (high - low)) * (right - left))}%`;
    });
  }

  function atStop(wanted) {
    const [least, most] = [slider.min, slider.max].map((x) => Math.round(x * scale));
    const stop = Math.min(Math.max(wanted, least), most);
    const [n, d] = [BigInt(stop), 10n ** BigInt(data.decimals)];
    const region = data.regions.findIndex((x) => stop < x.end);
    const text = String(stop / scale).replace("-", "−");
    return [setting, ...breakpoints].find((x) => x.isExact && x.n * d === n * x.d) ?? { n, d, value: stop / scale, isExact: true, region, text };
  }

  const beyond = (way) => (way > 0 ? breakpoints.find((x) => x.value > current.value) : breakpoints.findLast((x) => x.value < current.value));

  // A drag snaps to a breakpoint nearby, and an arrow key stops at any that it would pass.
  slider.addEventListener("input", () => {
    const distance = (point) => Math.abs(point.value - slider.valueAsNumber);
    const reach = (SNAP_PIXELS * (slider.max - slider.min)) / slider.clientWidth;
    const near = breakpoints.filter((x) => isDragging && distance(x) <= reach).sort((a, b) => distance(a) - distance(b));
    show(near[0] ?? atStop(Math.round(slider.valueAsNumber * scale)));
  });
  slider.addEventListener("pointerdown", () => (isDragging = true));
  slider.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    isDragging = false;
    if (!way || event.altKey || event.metaKey) return;
    event.preventDefault();
    const place = Number((current.value * scale).toFixed(6));
    const [next, mark] = [atStop(way > 0 ? Math.floor(place) + 1 : Math.ceil(place) - 1), beyond(way)];
    show(mark && way * mark.value < way * next.value ? mark : next);
  });
  each("[data-way]", (x) => (x.onclick = () => show(beyond(Number(x.dataset.way)) ?? current)));
  menu?.addEventListener("change", () => show(breakpoints[menu.selectedIndex - 1]));
  byId("reset").onclick = () => show(setting);
  // After Back, a browser may put the controls where they were left.
  addEventListener("pageshow", () => setTimeout(() => show(current)));
  show(setting);
}
