// Each chart's legend gives the values of one period, which the pointer or the arrow keys choose.

for (const area of document.querySelectorAll(".chart .area")) {
  const slider = area.querySelector("input");
  const legend = area.closest(".chart").querySelector(".legend");
  const cells = [...legend.querySelectorAll("[data-values]")].map((cell) => [cell, JSON.parse(cell.dataset.values)]);
  const count = Number(slider.max) + 1;

  function show() {
    for (const [cell, values] of cells) cell.textContent = values[slider.value];
    area.querySelector("rect").setAttribute("x", (100 * slider.value) / count);
    slider.ariaValueText = [...legend.children].map((item) => item.textContent).join(", ");
  }

  function point({ clientX }) {
    const { left, width } = area.getBoundingClientRect();
    slider.value = Math.floor(((clientX - left) / width) * count);
    show();
  }

  slider.addEventListener("input", show);
  area.addEventListener("pointerdown", point);
  area.addEventListener("pointermove", point);
  show();
}
