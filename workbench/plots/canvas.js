// The browser side of `notebook.Canvas`.

// Milliseconds before a snapshot is written, so that it does not delay the live figure or a running fit.
const FINAL_DELAY = 150;
const DRAFT_DELAY = 1000;

const getLinkedModel = (model, name) => model.widget_manager.get_model(model.get(name).replace("IPY_MODEL_", ""));
const parseLabel = (label) => JSON.parse(label.get("value") || "{}");

const loadPlotly = (model) =>
  (globalThis.workbenchPlotly ??= getLinkedModel(model, "library").then((script) => {
    const module = { exports: {} };
    new Function("module", script.get("value"))(module);
    return module.exports;
  }));

// Calls `listener(data, Plotly)` now and after each change of the label `name`. Returns a function that unsubscribes.
function subscribe(model, name, listener) {
  const subscription = Promise.all([getLinkedModel(model, name), loadPlotly(model)]).then(([label, Plotly]) => {
    const handleChange = () => listener(parseLabel(label), Plotly);
    label.on("change:value", handleChange);
    handleChange();
    return () => label.off("change:value", handleChange);
  });
  return () => subscription.then((unsubscribe) => unsubscribe());
}

// Writes into JupyterLab's own copy of the notebook. The kernel cannot: its handle on an output ends when
// the page is reloaded, and it has no access to a cell's metadata.
function writeSnapshot(notebook, { html, metadata, outputIds }, imageUrl) {
  for (const cell of notebook.cells) {
    for (let index = 0; index < (cell.outputs?.length ?? 0); index++) {
      const output = cell.outputs.get(index);
      if (!outputIds.includes(output.metadata.workbench)) continue;
      output.setData({ data: { ...output.data, "text/html": html.replace('src=""', () => `src="${imageUrl}"`) } });
      const merged = Object.entries({ ...cell.getMetadata("workbench"), ...metadata });
      const changed = merged.filter(([, values]) => Object.keys(values).length);
      cell.setMetadata("workbench", changed.length ? Object.fromEntries(changed) : undefined);
    }
  }
}

// Connects to a notebook once. Returns the set of functions that must complete before it is saved.
function connectToNotebook(manager) {
  if (manager.workbenchSaveHooks) return manager.workbenchSaveHooks;
  const { context } = manager;
  const saveHooks = (manager.workbenchSaveHooks = new Set());
  const save = context.save.bind(context);
  context.save = async (...options) => {
    await Promise.all([...saveHooks].map((hook) => hook()));
    return save(...options);
  };
  // JupyterLab marks its widgets as disconnected when a kernel restarts, but not when it dies or is shut down.
  const session = context.sessionContext;
  session.kernelChanged.connect((_, { oldValue }) => oldValue && manager.disconnect());
  session.statusChanged.connect((_, status) => ["autorestarting", "dead"].includes(status) && manager.disconnect());
  addEventListener("keydown", keepEnterInTagsInput, { capture: true });
  return saveHooks;
}

// JupyterLab takes Enter in a TagsInput for a notebook shortcut, so the typed tag would not be added.
function keepEnterInTagsInput(event) {
  if (event.key === "Enter" && event.target.matches?.(".jupyter-widget-taginput")) event.stopPropagation();
}

export default {
  initialize({ model }) {
    const manager = model.widget_manager;
    if (!manager.context) return;
    const saveHooks = connectToNotebook(manager);
    let timer;
    let pendingWrite;
    let queue = Promise.resolve();
    let image = {};
    const flush = () => {
      clearTimeout(timer);
      queue = queue.then(pendingWrite).catch(console.error);
      pendingWrite = undefined;
      return queue;
    };
    saveHooks.add(flush);
    const unsubscribe = subscribe(model, "snapshot", (snapshot, Plotly) => {
      if (!snapshot.outputIds?.length) return;
      pendingWrite = async () => {
        const content = await getLinkedModel(model, "content");
        if (image.json !== content.get("value")) {
          const { figure, imageOptions } = parseLabel(content);
          image = { json: content.get("value"), url: figure && Plotly.toImage(figure, imageOptions).catch(() => "") };
        }
        writeSnapshot(manager.context.model, snapshot, await image.url);
      };
      clearTimeout(timer);
      timer = setTimeout(flush, snapshot.isFinal ? FINAL_DELAY : DRAFT_DELAY);
    });
    return () => {
      saveHooks.delete(flush);
      unsubscribe();
    };
  },

  render({ model, el }) {
    const plot = el.appendChild(document.createElement("div"));
    el.style.overflowX = "auto";
    let availableWidth = 0;
    let previousKind;
    let draw = () => {};
    const unsubscribe = subscribe(model, "content", ({ figure, imageOptions }, Plotly) => {
      draw = () => {
        // Without a purge, another kind of figure would keep the previous one's margins.
        const kind = figure && `${figure.data[0]?.type} ${"legend" in figure.layout}`;
        if (kind !== previousKind) Plotly.purge(plot);
        previousKind = kind;
        if (!figure || !availableWidth) return;
        const size = { width: Math.max(availableWidth, model.get("min_width")), height: imageOptions.height };
        Plotly.react(plot, { ...figure, layout: { ...size, ...figure.layout }, config: model.get("config") });
      };
      draw();
    });
    const resizeObserver = new ResizeObserver(() => {
      if (el.clientWidth && el.clientWidth !== availableWidth) {
        availableWidth = el.clientWidth;
        draw();
      }
    });
    resizeObserver.observe(el);
    return () => {
      resizeObserver.disconnect();
      unsubscribe();
    };
  },
};
