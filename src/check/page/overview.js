// The overview: the whole graph in a strip, with a frame for the view and a mark for each finding and the failing node.
//
// Graphs are far longer than wide, so each direction has its own scale. The canvas is painted only when the graph or
// the strip changes; scrolling moves just the frame.

const OVERVIEW_MOST_SCALE = 0.3;
const DRAG_THRESHOLD = 3;
const MARK_REACH = 11;

/** How far each key moves the view, across and down, in views. */
const KEY_MOVES = {
  ArrowLeft: [-0.25, 0],
  ArrowRight: [0.25, 0],
  ArrowUp: [0, -0.25],
  ArrowDown: [0, 0.25],
  PageUp: [0, -0.9],
  PageDown: [0, 0.9],
};

const percent = (fraction) => `${100 * fraction}%`;

class Overview {
  /** `onPick` takes the node of a mark that is chosen. */
  constructor(graph, onPick) {
    Object.assign(this, { graph, onPick, marks: new Map() });
    fill(byId("overview"), { pointerdown: (event) => this.press(event), keydown: (event) => this.useKey(event) }, []);
    byId("viewport").addEventListener("scroll", () => this.placeFrame());
    const resizes = new ResizeObserver(() => this.placeFrame());
    for (const id of ["viewport", "graph"]) resizes.observe(byId(id));
    new ResizeObserver(() => this.paint()).observe(byId("overview-picture"));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
  }

  /** Follows a new drawing of the graph. */
  draw() {
    const { boxes, size } = this.graph;
    byId("overview").hidden = boxes.size === 0;
    const [maxWidth, maxHeight] = size.map((length) => `${length * OVERVIEW_MOST_SCALE}px`);
    Object.assign(byId("overview-picture").style, { maxWidth, maxHeight });
    this.marks.clear();
    byId("overview-marks").replaceChildren();
    for (const node of boxes.keys()) {
      if (node.findings.length > 0) this.markOf(node).classList.add("frozen");
    }
    this.paint();
  }

  /** Paints in the next frame, and so once, however many changes ask for it. */
  paint() {
    cancelAnimationFrame(this.painting);
    this.painting = requestAnimationFrame(() => paintOutline(byId("overview-outline"), this.graph));
  }

  markOf(node) {
    if (!this.marks.has(node)) {
      const mark = html("span", { class: "mark", title: node.label });
      const [left, top] = this.graph.placeOf(node).map(percent);
      Object.assign(mark.style, { left, top });
      byId("overview-marks").append(mark);
      this.marks.set(node, mark);
    }
    return this.marks.get(node);
  }

  /** Gives one node, or none, a mark of a class. */
  mark(name, node) {
    for (const [marked, mark] of this.marks) {
      if (!mark.classList.contains(name)) continue;
      mark.classList.remove(name);
      if (mark.className !== "mark") continue;
      mark.remove();
      this.marks.delete(marked);
    }
    if (this.graph.boxes.has(node)) this.markOf(node).classList.add(name);
  }

  placeFrame() {
    if (byId("overview").hidden) return;
    const { middle, extent } = this.graph.view();
    const [left, top, width, height] = [...middle, ...extent].map(percent);
    Object.assign(byId("overview-frame").style, { left, top, width, height });
    const { scrollTop, scrollHeight, clientHeight } = byId("viewport");
    byId("overview").ariaValueNow = Math.round((100 * scrollTop) / Math.max(1, scrollHeight - clientHeight));
  }

  /** A pixel can stand for many rows, so a click on a mark goes to its node and not to the place under the pointer. */
  press(start) {
    if (start.button !== 0 || !start.isPrimary) return;
    const placeOf = ({ clientX, clientY }) => {
      const { left, top, width, height } = byId("overview-picture").getBoundingClientRect();
      return [(clientX - left) / width, (clientY - top) / height];
    };
    const pressedNode = this.markedNodeAt(start);
    // The frame is carried by the point where it was taken, so that it does not jump.
    const holdsFrame = document.elementsFromPoint(start.clientX, start.clientY).includes(byId("overview-frame"));
    const { middle } = this.graph.view();
    const grip = placeOf(start).map((place, axis) => (holdsFrame ? middle[axis] - place : 0));
    let isDrag = false;
    const move = (event) => {
      isDrag ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > DRAG_THRESHOLD;
      if (isDrag) this.graph.centreOn(placeOf(event).map((place, axis) => place + grip[axis]));
    };
    const release = () => {
      if (isDrag) return;
      if (pressedNode) this.onPick(pressedNode);
      else this.graph.centreOn(placeOf(start));
    };
    const strip = byId("overview");
    const held = new AbortController();
    strip.setPointerCapture(start.pointerId);
    strip.addEventListener("pointermove", move, { signal: held.signal });
    strip.addEventListener("pointerup", release, { signal: held.signal });
    strip.addEventListener("lostpointercapture", () => held.abort(), { once: true });
  }

  /** The node of the mark under the pointer, or else of the nearest in reach, since marks are small for a finger. */
  markedNodeAt({ target, clientX, clientY }) {
    let nearest = { distance: MARK_REACH };
    for (const [node, mark] of this.marks) {
      if (mark === target) return node;
      const { x, y, width, height } = mark.getBoundingClientRect();
      const distance = Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
      if (distance < nearest.distance) nearest = { node, distance };
    }
    return nearest.node;
  }

  useKey(event) {
    const { key } = event;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { middle, extent } = this.graph.view();
    const nodeAt = (index) => this.fromTop(this.graph.boxes.keys()).at(index);
    if (key in KEY_MOVES) this.graph.centreOn(middle.map((place, axis) => place + KEY_MOVES[key][axis] * extent[axis]));
    else if (key === "Home") this.graph.reveal(nodeAt(0));
    else if (key === "End") this.graph.reveal(nodeAt(-1));
    else if (key === "Enter") this.pickNext(event.shiftKey ? -1 : 1);
    else return;
    event.preventDefault();
  }

  /** Picks the mark after the selected one, or with a `step` of -1 the one before. */
  pickNext(step) {
    const marked = this.fromTop(this.marks.keys());
    if (marked.length === 0) return;
    const current = marked.findIndex((node) => this.marks.get(node).classList.contains("selected"));
    this.onPick(marked.at(current < 0 ? Math.min(step, 0) : (current + step) % marked.length));
  }

  fromTop(nodes) {
    const { boxes } = this.graph;
    return [...nodes].sort((a, b) => boxes.get(a).row - boxes.get(b).row || boxes.get(a).x - boxes.get(b).x);
  }
}
