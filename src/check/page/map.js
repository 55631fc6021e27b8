// The map of the heights and widths that work. Each cell is one size: sampling would hide rules such as "even".

const MAP_CELLS = 128;
const MAP_CELL = 3;
const MAP_MARGIN = { left: 36, top: 18 };

class SizeMap {
  /** `onPick` takes the lengths of a cell that is clicked. */
  constructor(sizes, onPick) {
    this.sizes = sizes;
    const sides = [...sizes.symbols.keys()].filter((symbol) => sizes.symbols[symbol].role !== "N");
    const withRole = (role) => sides.find((symbol) => sizes.symbols[symbol].role === role);
    this.across = withRole("W") ?? sides.at(-1);
    this.down = withRole("H") ?? sides.at(-2);
    if (this.down === this.across) this.down = undefined;
    this.rows = this.down === undefined ? 1 : MAP_CELLS;
    this.cellHeight = this.down === undefined ? 8 * MAP_CELL : MAP_CELL;
    byId("map-figure").hidden = this.across === undefined;
    byId("map").addEventListener("click", ({ offsetX, offsetY }) => {
      const column = Math.floor((offsetX - MAP_MARGIN.left) / MAP_CELL);
      const row = Math.floor((offsetY - MAP_MARGIN.top) / this.cellHeight);
      if (column >= 0 && column < MAP_CELLS && row >= 0 && row < this.rows) onPick(this.lengthsAt(row, column));
    });
  }

  /** The first length shown. It moves in steps, so that the map stays put under small changes. */
  startOf(symbol) {
    const step = MAP_CELLS / 2;
    return Math.max(0, Math.round(this.lengths[symbol] / step) * step - step);
  }

  /** The same sides of other inputs move along, if they are now equal. */
  lengthsAt(row, column) {
    const { symbols } = this.sizes;
    const follows = (symbol, leader) =>
      symbol === leader ||
      (symbols[symbol].role === symbols[leader]?.role &&
        symbols[symbol].role !== "L" &&
        this.lengths[symbol] === this.lengths[leader]);
    return this.lengths.map((length, symbol) => {
      if (follows(symbol, this.across)) return this.startOf(this.across) + column;
      return follows(symbol, this.down) ? this.startOf(this.down) + row : length;
    });
  }

  draw(lengths) {
    if (this.across === undefined) return;
    this.lengths = lengths;
    const pen = this.clear();
    pen.fillStyle = colour("--paper");
    pen.fillRect(0, 0, MAP_CELLS * MAP_CELL, this.rows * this.cellHeight);
    pen.fillStyle = colour("--good");
    let working = 0;
    for (let row = 0; row < this.rows; ++row) {
      for (let column = 0; column < MAP_CELLS; ++column) {
        if (!this.sizes.works(this.lengthsAt(row, column))) continue;
        pen.fillRect(column * MAP_CELL, row * this.cellHeight, MAP_CELL, this.cellHeight);
        ++working;
      }
    }
    pen.fillStyle = colour("--faint");
    pen.strokeStyle = colour("--line");
    this.drawScales(pen);
    pen.strokeStyle = colour("--bad");
    pen.lineWidth = 2;
    const middle = (symbol, cell) => (symbol === undefined ? 0.5 : lengths[symbol] - this.startOf(symbol) + 0.5) * cell;
    pen.beginPath();
    pen.arc(middle(this.across, MAP_CELL), middle(this.down, this.cellHeight), 6, 0, 2 * Math.PI);
    pen.stroke();

    const name = (symbol) => this.sizes.symbols[symbol].name;
    const axes = `${name(this.across)} across${this.down === undefined ? "" : `, ${name(this.down)} down`}`;
    byId("map-caption").textContent =
      `${axes}. Green works: ${working} of these ${this.rows * MAP_CELLS} sizes. Click to try one.`;
  }

  /** Gives a pen whose origin is the first cell. */
  clear() {
    const canvas = byId("map");
    const width = MAP_MARGIN.left + MAP_CELLS * MAP_CELL + 1;
    const height = MAP_MARGIN.top + this.rows * this.cellHeight + 1;
    const density = Math.ceil(devicePixelRatio);
    Object.assign(canvas, { width: width * density, height: height * density });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d");
    pen.scale(density, density);
    pen.translate(MAP_MARGIN.left, MAP_MARGIN.top);
    return pen;
  }

  drawScales(pen) {
    pen.font = "11px system-ui, sans-serif";
    pen.strokeRect(-0.5, -0.5, MAP_CELLS * MAP_CELL + 1, this.rows * this.cellHeight + 1);
    for (let cell = 0; cell < MAP_CELLS; cell += MAP_CELLS / 4) {
      pen.textAlign = "center";
      pen.fillText(this.startOf(this.across) + cell, (cell + 0.5) * MAP_CELL, -6);
      pen.textAlign = "right";
      if (this.down !== undefined) pen.fillText(this.startOf(this.down) + cell, -5, cell * MAP_CELL + 5);
    }
  }
}
