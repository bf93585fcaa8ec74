// Moves the report's values and policy with its slider. Formulas are evaluated in integers, since
// floats lose every digit in a polynomial of high degree. Only text is ever written to the page.
"use strict";
(() => {
  const data = JSON.parse(document.getElementById("closed-forms").textContent);
  const slider = document.getElementById("slider");
  const scale = 10 ** data.decimals;
  const SHADES = [[0, 34, 78], [67, 78, 108], [125, 124, 120], [188, 174, 108], [254, 232, 56]];
  const each = (selector, act) => document.querySelectorAll(selector).forEach(act);
  const abs = (x) => (x < 0n ? -x : x);

  // A polynomial at n/d, times d to the given degree.
  function polynomial(coefficients, n, d, degree) {
    let sum = 0n;
    for (let power = degree, below = 1n; power >= 0; power--, below *= d) {
      sum = sum * n + BigInt(coefficients[power] ?? 0) * below;
    }
    return sum;
  }

  function evaluate(form, { n, d, isExact }) {
    if (typeof form === "string") return { value: NaN, text: () => form };
    const degree = Math.max(...form.map((part) => part.length)) - 1;
    const [top, bottom] = form.map((part) => polynomial(part, n, d, degree));
    if (bottom === 0n) return { value: NaN, text: () => "no value" };
    const shift = 20 + abs(bottom).toString().length - abs(top).toString().length;
    const [above, below] = [shift, -shift].map((power) => 10n ** BigInt(Math.max(power, 0)));
    const digits = (top * above) / (bottom * below);
    const value = Number(`${digits}e${-shift}`);
    const ends = (isExact || degree === 0) && (top * above) % (bottom * below) === 0n;
    const length = abs(digits).toString().replace(/0+$/, "").length;
    const text = (most) =>
      (ends && length <= most ? "" : "≈ ") + String(Number(value.toPrecision(most))).replace("-", "−");
    return { value, text };
  }

  function shade(cell, share) {
    const place = Number.isFinite(share) ? share * (SHADES.length - 1) : 2;
    const low = Math.min(Math.floor(place), SHADES.length - 2);
    const mixed = SHADES[low].map((x, at) => x + (SHADES[low + 1][at] - x) * (place - low));
    cell.style.background = `rgb(${mixed})`;
    cell.style.color = place > 2.1 ? "#1a1a1a" : "white";
  }

  // The last line of a node holds its value, which is centred anew.
  function relabel(node, letter, number, prefix) {
    const line = [...node.querySelectorAll("text")].pop();
    const box = node.querySelector("ellipse, polygon").getBBox();
    const text = number.text(4);
    line.textContent = `${prefix}${letter} ${text.startsWith("≈") ? "" : "= "}${text}`;
    line.setAttribute("text-anchor", "middle");
    line.setAttribute("x", box.x + box.width / 2);
  }

  function show(region, point, text) {
    const known = new Map();
    const of = (form) => known.get(form) ?? known.set(form, evaluate(data.forms[form], point)).get(form);
    const best = region.best && new Set(region.best.map(String));
    document.getElementById("setting").textContent = text;
    document.getElementById("region").textContent = region.text;
    slider.setAttribute("aria-valuetext", text);
    each("[data-start]", (x) => (x.textContent = of(region.start).text(6)));
    each("[data-v]", (x) => (x.textContent = of(region.v[x.dataset.v]).text(6)));
    each("[data-q]", (x) => (x.textContent = of(region.q[x.dataset.q]).text(6)));
    each("[data-brief]", (x) => (x.textContent = of(region.v[x.dataset.brief]).text(3).replace("≈ ", "")));
    if (best) {
      each("[data-choice]", (x) => x.classList.toggle("best", best.has(x.dataset.choice)));
      each("[data-mark]", (x) => (x.textContent = best.has(x.dataset.mark) ? data.mark : ""));
    }

    const cells = [...document.querySelectorAll("[data-shade]")];
    const values = cells.map((cell) => of(region.v[cell.dataset.shade]).value);
    const [least, most] = [Math.min, Math.max].map((pick) => pick(...values.filter(Number.isFinite)));
    cells.forEach((cell, at) => shade(cell, (values[at] - least) / (most - least)));

    each(".live [id^=state-]", (x) => relabel(x, "V", of(region.v[x.id.split("-")[1]]), ""));
    each(".live [id^=choice-]", (node) => {
      const choice = node.id.split("-")[1];
      relabel(node, "Q", of(region.q[choice]), best.has(choice) ? "★ " : "");
      each(`#${node.id}, .live .of-${choice}`, (x) => x.classList.toggle("best", best.has(choice)));
    });

    each(".cursor", (cursor) => {
      const { low, high, left, right } = cursor.dataset;
      const share = (Number(point.n) / Number(point.d) - low) / (high - low);
      cursor.style.left = `${100 * (Number(left) + share * (right - left))}%`;
    });
  }

  function slide() {
    const stop = Math.round(slider.valueAsNumber * scale);
    const point = { n: BigInt(stop), d: 10n ** BigInt(data.decimals), isExact: true };
    show(data.regions.find((region) => stop < region.end), point, String(stop / scale).replace("-", "−"));
  }

  function jump({ text, fraction: [n, d], isExact, region }) {
    slider.value = Number(n) / Number(d);
    show(data.regions[region], { n: BigInt(n), d: BigInt(d), isExact }, text);
  }

  slider.addEventListener("input", slide);
  each("[data-point]", (x) => x.addEventListener("click", () => jump(data.points[x.dataset.point])));
  jump(data.points[0]);
})();
