// Pages work without this script. It keeps them current, by asking the server for the same page
// again and changing only what differs.
"use strict";

const refreshEvery = 2000;
const typingPause = 350;
const patience = 15000;

// morph makes a node like its fresh copy. What stays the same element keeps its focus, scroll and
// selection. setsValue says whether a control takes the server's value.
function morph(node, fresh, setsValue) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.hasAttribute("data-keep") || node.matches("details.menu[open], noscript")) return;
  const isControl = node.matches("input:not([type=hidden]), select, textarea");
  const { value, checked } = isControl && setsValue(node) ? fresh : node;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== fresh.getAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
  }
  morphChildren(node, fresh, setsValue);
  if (isControl && node.value !== value) node.value = value;
  if (isControl && node.checked !== checked) node.checked = checked;
}

function morphChildren(parent, freshParent, setsValue) {
  const identity = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unmatched = Map.groupBy(parent.childNodes, identity);
  const pairs = [...freshParent.childNodes].map((fresh) => [unmatched.get(identity(fresh))?.shift(), fresh]);
  for (const node of [...unmatched.values()].flat()) node.remove();
  // An element that is moved loses its focus, so the one that has it stays, and others move round it.
  let previous = null;
  for (const [node, fresh] of pairs) {
    const place = previous ? previous.nextSibling : parent.firstChild;
    previous = node ?? fresh;
    if (previous !== place && !previous.contains(document.activeElement)) parent.insertBefore(previous, place);
    if (node) morph(node, fresh, setsValue);
  }
}

// update asks for a page and shows it in this one's place. It says why if it cannot.
async function update(address, options, setsValue) {
  const lost = document.getElementById("lost");
  let trouble = "The server does not answer.";
  try {
    const response = await fetch(address, { ...options, headers: { "Millrace-Refresh": "1" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) {
      for (const id of ["nav", "drill", "main"]) morph(document.getElementById(id), page.getElementById(id), setsValue);
      document.title = page.title;
      shownAt = new Date();
      lost.textContent = "";
      showPoint();
      return true;
    }
    trouble = page.querySelector("#problem p")?.textContent ?? `The server answers with status ${response.status}.`;
    if (response.status === 401) trouble = "Your session has ended. Reload the page to sign in.";
  } catch {
    // That is the trouble already named.
  }
  const text = `${trouble} This page is as it was at ${shownAt.toLocaleTimeString()}.`;
  if (lost.textContent !== text) lost.textContent = text;
  return false;
}

let shownAt = new Date();

// A slow page is asked for less often, so that open tabs cannot weigh the catalog down.
async function refresh() {
  const start = performance.now();
  if (!document.hidden) await update(location.href, { signal: AbortSignal.timeout(patience) }, () => false);
  setTimeout(refresh, Math.min(Math.max(refreshEvery, 5 * (performance.now() - start)), patience));
}

if (document.querySelector("[data-live]")) setTimeout(refresh, refreshEvery);

// Forms that answer as you type. Requests go one at a time, each with the form as the last one left it.

const edited = new Set();
let queue = Promise.resolve();
let waiting = 0;
let typingTimer;
let unsaved = false;

function send(form, button) {
  clearTimeout(typingTimer);
  const pressed = button?.name && [button.name, button.value];
  waiting++;
  form.setAttribute("aria-busy", "true");
  queue = queue.then(async () => {
    if (pressed || waiting === 1) await ask(form, pressed);
    if (--waiting === 0) form.removeAttribute("aria-busy");
    else form.setAttribute("aria-busy", "true");
  });
}

async function ask(form, pressed) {
  const fields = new URLSearchParams(new FormData(form));
  if (pressed) fields.append(...pressed);
  edited.clear();
  const setsValue = (control) => !edited.has(control) && (pressed || control !== document.activeElement);
  const path = form.getAttribute("action") ?? location.pathname;
  if (form.method === "post") await update(path, { method: "POST", body: fields }, setsValue);
  else if (await update(`${path}?${fields}`, {}, setsValue)) history.replaceState(null, "", `${path}?${fields}`);
}

document.addEventListener("input", ({ target }) => {
  const form = target.closest("form[data-as-you-type]");
  if (!form) return;
  edited.add(target);
  unsaved ||= target.id === "text";
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => send(form), target.matches("select, [type=checkbox]") ? 0 : typingPause);
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (unsaved && button?.dataset.confirm && !confirm(button.dataset.confirm)) return event.preventDefault();
  if (button?.matches("[data-confirm], [data-leaves]")) unsaved = false;
  if (!form.matches("[data-as-you-type]") || button?.matches("[data-leaves]")) return;
  event.preventDefault();
  send(form, button);
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

// A mistake's place puts the caret there. A click elsewhere, or Escape, closes a menu.

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (menu.contains(except)) continue;
    if (menu.contains(document.activeElement)) menu.firstElementChild.focus();
    menu.open = false;
  }
}

document.addEventListener("click", (event) => {
  closeMenus(event.target);
  const place = event.target.closest("[data-line]")?.dataset;
  const editor = document.getElementById("text");
  if (!place || !editor) return;
  event.preventDefault();
  const above = editor.value.split("\n").slice(0, place.line - 1);
  const caret = above.reduce((length, line) => length + line.length + 1, place.column - 1);
  editor.setSelectionRange(caret, caret);
  editor.focus();
});

document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus(null));

// Under the pointer, a chart's legend has the values of that moment.

let pointed = null;

function showPoint() {
  if (!pointed) return;
  const { chart, share } = pointed;
  const places = chart.dataset.places.split("|");
  const distances = places.map((place) => Math.abs(place - share));
  const nearest = distances.indexOf(Math.min(...distances));
  for (const end of ["x1", "x2"]) chart.querySelector(".cursor").setAttribute(end, `${100 * places[nearest]}%`);
  const { labels, clocks } = chart.dataset;
  chart.querySelector("[data-clock]").textContent = labels?.split("|")[nearest] ?? new Date(1000 * clocks.split("|")[nearest]).toLocaleTimeString();
  for (const value of chart.querySelectorAll("[data-values]")) value.textContent = value.dataset.values.split("|")[nearest];
}

document.addEventListener("pointermove", ({ target, clientX }) => {
  const plot = target.closest?.(".plot");
  if (pointed && pointed.chart !== plot?.parentNode) {
    const { chart } = pointed;
    chart.querySelector(".cursor").removeAttribute("x1");
    chart.querySelector("[data-clock]").textContent = chart.querySelector("[data-clock]").dataset.clock;
    for (const value of chart.querySelectorAll("[data-values]")) value.textContent = value.dataset.values.split("|").at(-1);
  }
  const box = plot?.getBoundingClientRect();
  pointed = plot && { chart: plot.parentNode, share: (clientX - box.left) / box.width };
  showPoint();
});

// On a phone, the present section and tab may be off to the side.
for (const current of document.querySelectorAll("nav [aria-current=page]")) {
  current.parentNode.scrollLeft = current.getBoundingClientRect().right - innerWidth + 48;
}
