// The drawing of the graph: a box for each node, and under it each output's formula.

const BOX_HEIGHT = 36;
const LABEL_HEIGHT = 36;
const ROW_HEIGHT = 98;
const LETTER_WIDTH = 6.7;
const GRAPH_MARGIN = 24;
const GROUP_ROWS = 16;

class GraphView {
  constructor(nodes, values, onSelect) {
    Object.assign(this, { nodes, values, onSelect, scale: 1 });
  }

  /** Draws the nodes that `isShown` picks. */
  draw(isShown) {
    this.boxes = new Map();
    this.wires = new Map();
    for (const node of this.nodes.filter(isShown)) this.addBox(node);
    const { left, right, rows } = layOut([...this.boxes.values()], [...this.wires.values()]);
    this.corner = [left - GRAPH_MARGIN, -GRAPH_MARGIN];
    this.size = [right - left + 2 * GRAPH_MARGIN, rows * ROW_HEIGHT + GRAPH_MARGIN];
    // The browser skips a whole group that is out of view, which keeps a drag through thousands of nodes smooth.
    const layers = [[], [], []];
    const groupFor = (layer, { row }) => (layers[layer][Math.floor(row / GROUP_ROWS)] ??= svg("g"));
    for (const wire of this.wires.values()) {
      groupFor(0, wire.from).append(this.drawWire(wire));
      groupFor(1, wire.from).append(...this.drawLabel(wire));
    }
    for (const box of this.boxes.values()) groupFor(2, box).append(this.drawBox(box));
    byId("graph").replaceChildren(...layers.flat());
    byId("graph").setAttribute("viewBox", [...this.corner, ...this.size].join(" "));
    this.zoom(1);
  }

  addBox(node) {
    const name = shortened(node.name, 30);
    const type = shortened(node.type, 30);
    const reads = [...new Set(node.inputs)].flatMap((value) => this.wires.get(value) ?? []);
    const box = { node, name, type, reads, boxWidth: Math.max(name.length, type.length * 1.1, 8) * LETTER_WIDTH + 20 };
    for (const wire of reads) wire.readers.push(box);
    const labels = node.outputs.map((value) => shortened(this.values[value].formula, 60));
    const widths = labels.map((label) => Math.max(label.length, 14) * LETTER_WIDTH + 10);
    const total = widths.reduce((sum, width) => sum + width, 0);
    let start = -total / 2;
    node.outputs.forEach((value, i) => {
      this.wires.set(value, { value, from: box, label: labels[i], offset: start + widths[i] / 2, readers: [] });
      start += widths[i];
    });
    box.width = Math.max(box.boxWidth, total);
    this.boxes.set(node, box);
  }

  drawWire(wire) {
    const { from, xs } = wire;
    const bend = (x0, y0, x1, y1) => `M${x0} ${y0}C${x0} ${(y0 + y1) / 2} ${x1} ${(y0 + y1) / 2} ${x1} ${y1}`;
    const below = (row) => row * ROW_HEIGHT + BOX_HEIGHT + LABEL_HEIGHT;
    const bottom = from.row * ROW_HEIGHT + BOX_HEIGHT;
    // It leaves a gap for its formula.
    let path = `${bend(from.x, bottom, xs[0], bottom + 8)}m0 15V${below(from.row)}`;
    for (let i = 1; i < xs.length; ++i) {
      const row = from.row + i;
      if (xs[i] !== xs[i - 1]) path += bend(xs[i - 1], below(row - 1), xs[i], row * ROW_HEIGHT);
      path += `V${below(row)}`;
    }
    for (const { row, x, boxWidth } of wire.readers) {
      const start = xs[row - 1 - from.row];
      const end = x + Math.max(-boxWidth / 3, Math.min(boxWidth / 3, (start - x) / 4));
      path += bend(start, below(row - 1), end, row * ROW_HEIGHT);
    }
    return (wire.element = svg("path", { class: "edge", d: path }));
  }

  drawLabel(wire) {
    const [x, y] = [wire.xs[0], wire.from.row * ROW_HEIGHT + BOX_HEIGHT + 19];
    wire.numbers = svg("text", { class: "numbers", x, y: y + 13 });
    return [svg("text", { class: "formula", x, y }, wire.label), wire.numbers];
  }

  drawBox(box) {
    const { node, boxWidth } = box;
    box.element = svg(
      "g",
      {
        class: node.findings.length > 0 ? "node frozen" : "node",
        transform: `translate(${box.x} ${box.row * ROW_HEIGHT})`,
        click: () => this.onSelect(node),
      },
      svg("rect", { x: -boxWidth / 2, width: boxWidth, height: BOX_HEIGHT, rx: node.is_end ? BOX_HEIGHT / 2 : 5 }),
      svg("text", { class: "type", y: 15 }, box.type),
      svg("text", { class: "name", y: 29 }, box.name),
    );
    return box.element;
  }

  /** Keeps what is in the middle of the view there. */
  zoom(factor) {
    const middle = factor === 1 ? undefined : this.view().middle;
    this.scale = Math.max(0.05, Math.min(2, this.scale * factor));
    byId("graph").setAttribute("width", this.size[0] * this.scale);
    byId("graph").setAttribute("height", this.size[1] * this.scale);
    if (middle) this.centreOn(middle);
  }

  /** The middle of a node's box. A place is given as fractions of the graph's width and height. */
  placeOf(node) {
    const { x, row } = this.boxes.get(node);
    return [x, row * ROW_HEIGHT + BOX_HEIGHT / 2].map((at, axis) => (at - this.corner[axis]) / this.size[axis]);
  }

  /** The part of the graph that is in view: the place of its `middle`, and its `extent` in the same fractions. */
  view() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = byId("viewport");
    const whole = this.size.map((length) => length * this.scale);
    const extent = [clientWidth, clientHeight].map((length, axis) => Math.min(1, length / whole[axis]));
    return { middle: [scrollLeft, scrollTop].map((start, axis) => start / whole[axis] + extent[axis] / 2), extent };
  }

  centreOn(place) {
    const view = byId("viewport");
    const [x, y] = place.map((fraction, axis) => fraction * this.size[axis] * this.scale);
    view.scrollTo(x - view.clientWidth / 2, y - view.clientHeight / 2);
  }

  /** Gives one node, or none, a class. */
  mark(name, node) {
    for (const element of byId("graph").querySelectorAll(`.${name}`)) element.classList.remove(name);
    this.boxes.get(node)?.element.classList.add(name);
    if (name !== "selected" || !node) return;
    for (const value of [...node.inputs, ...node.outputs]) this.wires.get(value)?.element.classList.add(name);
  }

  reveal(node) {
    if (this.boxes.has(node)) this.centreOn(this.placeOf(node));
  }

  isInView(node) {
    if (!this.boxes.has(node)) return false;
    const { middle, extent } = this.view();
    return this.placeOf(node).every((place, axis) => Math.abs(place - middle[axis]) <= extent[axis] / 2);
  }

  /** Writes `numbersOf(value, node)` under each formula. */
  showNumbers(numbersOf) {
    for (const { value, from, numbers } of this.wires.values()) {
      const text = numbersOf(this.values[value], from.node);
      if (numbers.textContent !== text) numbers.textContent = text;
    }
  }
}
