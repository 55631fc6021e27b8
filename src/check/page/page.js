// The page: the report on the left, the graph on the right, and the links between them. check/page.cpp writes the data.

const data = JSON.parse(byId("data").textContent);
const { report, nodes, values } = data;
const findings = [...report.errors, ...report.warnings];
const sizes = new Sizes(data);
const graph = new GraphView(nodes, values, select);
const overview = new Overview(graph, goTo);
const map = new SizeMap(sizes, trySize);
const byLabel = Map.groupBy(nodes, (node) => node.label);
const fields = [];
const canFail = new Set(data.rules.map((rule) => nodes[rule.node]));
/** The node that is selected, and the one that fails at the size tried. */
const marked = { selected: undefined, failing: undefined };

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const sourceOf = ({ source }) => (source ? ` (from ${source})` : "");
const linkTo = (node) => link(node.label, () => goTo(node));
const linkToLabel = (label) => (byLabel.has(label) ? linkTo(byLabel.get(label)[0]) : label);

function mark(name, node) {
  marked[name] = node;
  graph.mark(name, node);
  overview.mark(name, node);
}

function drawGraph() {
  graph.draw((node) => !node.is_known || node.findings.length > 0 || canFail.has(node) || byId("show-all").checked);
  overview.draw();
  mark("selected", marked.selected);
  showTrial();
}

function redrawGraph() {
  const followsSelection = graph.isInView(marked.selected);
  drawGraph();
  if (followsSelection) graph.reveal(marked.selected);
}

function goTo(node) {
  if (!graph.boxes.has(node)) {
    byId("show-all").checked = true;
    drawGraph();
  }
  select(node);
  graph.reveal(node);
  document.querySelector("main").scrollIntoView({ block: "nearest" });
}

/** A size that fails gives an error with no node, so the failing node stands for it. */
function openAtFirstFinding() {
  history.scrollRestoration = "manual";
  const nodeOf = (finding) => byLabel.get(finding?.node)?.[0];
  const node = nodeOf(findings[0]) ?? marked.failing;
  if (node) return goTo(node);
  graph.reveal(findings.map(nodeOf).find(Boolean) ?? nodes[0]);
  findings[0]?.element.scrollIntoView({ block: "nearest" });
}

function select(node) {
  mark("selected", node);
  for (const finding of findings) finding.element.classList.toggle("selected", node.findings.includes(finding));
  // In a narrow window the report lies above the graph, and scrolling to it would take the node out of view.
  const isReportBeside = getComputedStyle(document.body).display === "flex";
  if (isReportBeside) node.findings[0]?.element.scrollIntoView({ block: "nearest" });
  const lines = (kind, list) =>
    list.map((index) => {
      const { name, dtype, formula, elements } = values[index];
      return `${kind} ${name}: ${dtype} ${formula}${elements ? ` = ${elements}` : ""}`;
    });
  byId("details").hidden = false;
  byId("details").replaceChildren(
    html("p", {}, html("b", {}, node.label), sourceOf(node)),
    ...node.findings.map((finding) => html("p", { class: "warning" }, finding.message)),
    html("pre", {}, [...lines("in ", node.inputs), ...lines("out", node.outputs)].join("\n")),
  );
}

function showSummary() {
  document.title = `${data.title} - anysize check`;
  byId("title").textContent = data.title;
  const { errors, warnings } = report;
  const [kind, text] = errors.length
    ? ["error", counted(errors.length, "error")]
    : warnings.length
      ? ["warning", counted(warnings.length, "warning")]
      : ["good", "No warnings"];
  const first = () => findings[0].element.scrollIntoView();
  byId("summary").append(html("b", { class: kind }, text), findings.length ? " " : "");
  if (findings.length) byId("summary").append(link("see below", first));
  for (const side of ["input", "output"]) {
    for (const { name, dtype, shape } of report[`${side}s`]) {
      byId("tensors").append(html("pre", {}, `${side.padEnd(7)}${name}: ${dtype} [${shape.join(", ")}]`));
    }
  }
}

function showFindings() {
  for (const node of nodes) node.findings = [];
  findings.forEach((finding, i) => {
    for (const node of byLabel.get(finding.node) ?? []) node.findings.push(finding);
    finding.element = html(
      "div",
      { class: i < report.errors.length ? "finding is-error" : "finding" },
      html("p", {}, linkToLabel(finding.node), sourceOf(finding), finding.node ? " " : "", finding.message),
      html("pre", {}, finding.fix === findings[i - 1]?.fix ? "" : finding.fix),
    );
    byId("findings").append(finding.element);
  });
  byId("findings").hidden = findings.length === 0;
}

function showRules() {
  const add = (heading, rules) => {
    byId("sizes").hidden = false;
    byId("sizes").append(html("p", { class: "axis" }, ...heading));
    for (const rule of rules) {
      byId("sizes").append(html("p", {}, linkToLabel(rule.node), sourceOf(rule), " needs ", html("code", {}, rule.needs)));
    }
  };
  for (const { axis, words, rules } of report.sizes) add([html("b", {}, axis), `: ${words}`], rules);
  if (report.joint_rules.length) add(["And together:"], report.joint_rules);
}

function addFields() {
  for (const { name, noun, min, max, start } of sizes.symbols) {
    fields.push(html("input", { type: "number", name, title: noun, min, max, value: start, input: showTrial }));
    byId("fields").append(html("label", {}, name, fields.at(-1)));
  }
  byId("trial").hidden = fields.length === 0;
}

function trySize(lengths) {
  lengths.forEach((length, symbol) => (fields[symbol].value = length));
  showTrial();
}

function explain(rule, lengths) {
  const results = sizes.evaluate(lengths);
  const numbers = rule.values.map((place) => results[place]);
  const complaint = rule.complaint.replaceAll("{}", () => numbers.shift());
  const offers = rule.symbols.flatMap((symbol) => {
    const offer = (length) => html("button", { click: () => trySize(lengths.with(symbol, length)) }, length);
    const nearest = sizes.nearest(lengths, symbol);
    return nearest.length ? [html("p", {}, `Nearest ${sizes.symbols[symbol].name}:`, ...nearest.map(offer))] : [];
  });
  const cause = [linkTo(nodes[rule.node]), ` ${complaint}`, rule.needs && ": it needs ", html("code", {}, rule.needs)];
  return [html("p", {}, html("b", { class: "error" }, "Fails. "), ...cause), ...offers];
}

function showTrial() {
  if (fields.length === 0) return;
  const lengths = fields.map((field) => field.valueAsNumber);
  const stray = sizes.symbols.find((_, symbol) => !sizes.isInRange(symbol, lengths[symbol]));
  const rule = stray ? undefined : sizes.broken(lengths);
  const results = sizes.evaluate(lengths).slice();
  const numbersOf = ({ shape }) => shape.map((place) => (Number.isNaN(results[place]) ? "?" : results[place])).join("x");
  // Formulas after a broken rule take it for granted, so their numbers would mean nothing.
  const reached = new Set(stray ? [] : nodes.slice(0, rule?.node));
  graph.showNumbers((value, node) => (reached.has(node) ? numbersOf(value) : ""));
  mark("failing", nodes[rule?.node]);
  if (stray) {
    const message = `${stray.name} must be a whole number from ${stray.min} to ${stray.max}.`;
    return byId("verdict").replaceChildren(html("p", { class: "error" }, message));
  }
  const outputs = data.outputs.map((index) => html("pre", {}, `${values[index].name}: ${numbersOf(values[index])}`));
  byId("verdict").replaceChildren(...(rule ? explain(rule, lengths) : [html("b", { class: "good" }, "Works."), ...outputs]));
  map.draw(lengths);
}

function addSearch() {
  let matches = [];
  let current = 0;
  const show = () => {
    byId("matches").textContent = matches.length ? `${current + 1} of ${matches.length}` : byId("search").value && "none";
    if (matches.length) goTo(matches[current]);
  };
  byId("search").addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase();
    const has = (text) => wanted !== "" && text.toLowerCase().includes(wanted);
    matches = nodes.filter((node) => has(node.label) || node.outputs.some((index) => has(values[index].name)));
    matches.sort((a, b) => graph.boxes.has(b) - graph.boxes.has(a));
    current = 0;
    show();
  });
  byId("search").addEventListener("keydown", ({ key, shiftKey }) => {
    if (key !== "Enter" || matches.length === 0) return;
    current = (current + (shiftKey ? matches.length - 1 : 1)) % matches.length;
    show();
  });
}

showSummary();
showFindings();
showRules();
addFields();
addSearch();
drawGraph();
openAtFirstFinding();
byId("show-all").addEventListener("change", redrawGraph);
byId("to-report").addEventListener("click", () => scrollTo(0, 0));
byId("zoom-in").addEventListener("click", () => graph.zoom(1.4));
byId("zoom-out").addEventListener("click", () => graph.zoom(1 / 1.4));
