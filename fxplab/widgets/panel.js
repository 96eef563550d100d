// Draws the frames that panel.py sends. Their HTML is escaped in the kernel, by markup.py.

const PLOT_CONFIG = { displayModeBar: false, typesetMath: false, showTips: false };
const ASK_AGAIN_MS = 8000;
const SUBSHELL_MS = 2000;

// Every panel has its own copy of this module, so what a page needs only once hangs on the window.
const shared = (window.fxplabShared ??= { plotly: null, askedAt: -Infinity, loaded: Promise.withResolvers() });

async function loadPlotly(buffer) {
  const unzipped = new Blob([buffer]).stream().pipeThrough(new DecompressionStream("gzip"));
  const source = await new Response(unzipped).text();
  if (shared.plotly) return;
  const module = { exports: {} };
  const theirs = window.Plotly;
  new Function("module", "define", source)(module);
  if (theirs) window.Plotly = theirs;
  shared.plotly = module.exports;
  shared.loaded.resolve();
}

// Changes only what differs, so that focus, scroll positions and drawn plots survive a new frame.
function patch(parent, wanted) {
  const nodes = [...wanted.childNodes];
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.figure !== node.dataset?.figure) old.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) old.data === node.data || (old.data = node.data);
    else if (!node.dataset.figure && !old.isEqualNode(node)) patchElement(old, node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

function patchElement(old, node) {
  const value = node.value;
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, node);
  if (old.matches("select, input")) old.value = value;
}

function themed(layout, root, width) {
  const color = getComputedStyle(root).color;
  return { ...layout, width, font: { ...layout.font, color } };
}

function download(name, buffer) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([buffer]));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

async function copy(button, source) {
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText([...source.children].map((line) => line.textContent).join("\n"));
    getSelection().removeAllRanges();
    button.textContent = "Copied";
  } catch {
    button.textContent = "Press Ctrl+C"; // a page that is not served securely has no clipboard
  }
}

function reveal(root) {
  for (const line of root.querySelectorAll("[data-reveal]")) {
    const box = line.parentElement;
    const top = line.offsetTop - box.scrollTop;
    if (top < 0 || top > box.clientHeight - line.offsetHeight) box.scrollTop = line.offsetTop - box.clientHeight / 2;
  }
}

function dragPoint(event, slider) {
  const start = Number(event.target.dataset.point);
  const pitch = event.target.parentElement.querySelector(".bit:not(.implied)").offsetWidth + 2;
  const dragging = new AbortController();
  const move = ({ clientX }) => {
    const point = start + Math.round((event.clientX - clientX) / pitch);
    slider.set("value", Math.min(Math.max(point, slider.get("min")), slider.get("max")));
    slider.save_changes();
  };
  window.addEventListener("pointermove", move, { signal: dragging.signal });
  for (const end of ["pointerup", "pointercancel"]) {
    window.addEventListener(end, () => dragging.abort(), { signal: dragging.signal });
  }
  event.preventDefault();
}

function listen(root, model, slider) {
  root.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.command) model.send(JSON.parse(button.dataset.command));
    if (button?.dataset.copy) copy(button, root.querySelector(button.dataset.copy));
  });
  root.addEventListener("change", ({ target }) => {
    const value = target.matches("select") ? JSON.parse(target.value) : target.value;
    model.send([...JSON.parse(target.dataset.change), value]);
  });
  root.addEventListener("pointerdown", (event) => event.target.dataset?.point && dragPoint(event, slider));
}

// A kernel's subshell answers while a cell runs. JupyterLab 4.7 uses one only if asked, which this does for our widgets.
async function useSubshell(model, id) {
  const comm = (await model.widget_manager.get_model(id)).comm?.jsServicesComm;
  if (comm?.commsOverSubshells === "disabled") comm.commsOverSubshells = "perCommTarget";
  const deadline = performance.now() + SUBSHELL_MS; // some kernels have none
  while (comm?.subshellId === null && performance.now() < deadline) await new Promise((go) => setTimeout(go, 20));
}

function connect(model) {
  const ids = [model.get("_id"), ...model.get("_companions")];
  return Promise.allSettled(ids.map((id) => useSubshell(model, id)));
}

// Runs before anything is displayed, so plotly is on its way while the cell still runs.
function initialize({ model }) {
  function ask() {
    if (shared.plotly) return;
    const wait = shared.askedAt + ASK_AGAIN_MS - performance.now();
    if (wait > 0) return void setTimeout(ask, wait); // the Lab that asked may have lost its kernel
    shared.askedAt = performance.now();
    model.send(["plotly"]);
  }
  model.on("msg:custom", (message, buffers) => message.plotly && loadPlotly(buffers[0]));
  model.on("change:_companions", () => connect(model));
  if (model.get("_fetches_plotly")) connect(model).then(ask);
}

async function render({ model, el }) {
  const slider = await model.widget_manager.get_model(model.get("_slider"));
  const root = Object.assign(document.createElement("div"), { className: "fxplab-panel" });
  root.dataset.lmSuppressShortcuts = "true"; // or else JupyterLab takes Enter and the arrow keys
  const frames = new Map();
  const plots = new Map(); // what each plot element was last drawn from
  let shown = {};

  function drawPlots() {
    for (const plot of plots.keys()) {
      if (root.contains(plot)) continue;
      shared.plotly.purge(plot);
      plots.delete(plot);
    }
    const places = [...root.querySelectorAll("[data-figure]")].map((plot) => [plot, plot.clientWidth]);
    for (const [plot, width] of places) {
      const { data, layout } = shown.figures[plot.dataset.figure];
      plot.style.height = `${layout.height}px`;
      if (!shared.plotly || !width) continue;
      const figure = JSON.stringify({ data, layout: themed(layout, root, width), config: PLOT_CONFIG });
      if (plots.get(plot) === figure) continue;
      shared.plotly.react(plot, JSON.parse(figure)); // a copy, since plotly writes into what it is given
      if (!plots.has(plot)) plot.on("plotly_click", ({ points }) => points[0].customdata && model.send(points[0].customdata));
      plots.set(plot, figure);
    }
  }

  function draw() {
    const frame = frames.get(slider.get("value")) ?? frames.get("any");
    root.setAttribute("aria-busy", String(!frame));
    if (!frame) return;
    if (frame.html !== shown.html) {
      patch(root, Object.assign(document.createElement("template"), { innerHTML: frame.html }).content);
      reveal(root);
    }
    shown = frame;
    root.dataset.position = frame.point;
    drawPlots();
  }

  function onFrame() {
    const frame = model.get("_frame");
    if ([...frames.values()].some(({ context }) => context !== frame.context)) frames.clear();
    if (frame.point != null) frames.set(frame.point, frame);
    draw();
  }

  function onMessage(message, buffers) {
    if (message.download && root.offsetParent) download(message.download, buffers[0]);
    if (message.frame?.context !== model.get("_frame").context || !message.frame) return;
    frames.set(message.frame.point, message.frame);
    if (message.frame.point === slider.get("value")) draw();
  }

  const resized = new ResizeObserver(() => requestAnimationFrame(drawPlots));
  const themeChanged = new MutationObserver(() => setTimeout(drawPlots, 300));
  resized.observe(root);
  themeChanged.observe(document.body, { attributeFilter: ["data-jp-theme-name", "data-jp-theme-light", "class"] });
  listen(root, model, slider);
  slider.on("change:value", draw);
  model.on("change:_frame", onFrame);
  model.on("msg:custom", onMessage);
  el.append(root);
  onFrame();
  shared.loaded.promise.then(drawPlots);
  // The kernel works ahead once it is watched. Any sooner, it would take the processor from the first paint.
  const opened = Promise.all([connect(model), shared.loaded.promise]).then(() => model.send(["opened"]));
  return () => {
    resized.disconnect();
    themeChanged.disconnect();
    root.replaceChildren();
    plots.forEach((_, plot) => shared.plotly.purge(plot));
    slider.off("change:value", draw);
    model.off("change:_frame", onFrame);
    model.off("msg:custom", onMessage);
    opened.then(() => model.send(["closed"]));
  };
}

export default { initialize, render };
