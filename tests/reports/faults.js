// What is wrong with the page at its present width, with every fold open: a list of sentences.
() => {
  const width = document.documentElement.clientWidth, faults = [];
  const all = selector => [...document.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const blame = (what, element) => faults.push(`${what}: ${element.textContent.trim().slice(0, 40)}`);
  const overlap = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;

  if (document.documentElement.scrollWidth > width) faults.push("The page scrolls sideways.");
  for (const each of all("p, li, dd, pre, .heading, tbody th, td, .name, .figure, .outcome, .ticks span")) {
    if (box(each).left < -0.5 || box(each).right > width + 0.5) blame("Off the screen", each);
    if (each.clientWidth && each.scrollWidth > each.clientWidth + 1) blame("Cut off", each);
  }
  for (const verdict of all(":is(tr, .lane) .badge")) {
    const name = box(verdict.closest("tr, .lane").querySelector("th, .name")), own = box(verdict);
    const isBeside = own.top < name.bottom + 1 && own.bottom > name.top - 1;
    if (!own.width || !name.width || !isBeside || overlap(name, own)) blame("Not beside its name", verdict);
  }
  for (const tick of all(".ticks span + span")) {
    if (overlap(box(tick), box(tick.previousElementSibling))) blame("Ticks collide", tick);
  }
  for (const track of all(".track")) {
    if (box(track).width < 120) blame("The chart is squeezed", track.parentNode);
  }
  return faults;
}
