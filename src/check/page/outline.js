// A graph's boxes and wires, squeezed onto a canvas without their text.

function paintOutline(canvas, graph) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const density = Math.ceil(devicePixelRatio);
  Object.assign(canvas, { width: width * density, height: height * density });
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  const [across, down] = [width / graph.size[0], height / graph.size[1]];
  const [left, top] = graph.corner;
  const point = (x, row) => [(x - left) * across, (row * ROW_HEIGHT + BOX_HEIGHT / 2 - top) * down];

  pen.strokeStyle = colour("--line");
  for (const { from, xs, readers } of graph.wires.values()) {
    pen.beginPath();
    pen.moveTo(...point(from.x, from.row));
    for (let i = 1; i < xs.length; ++i) pen.lineTo(...point(xs[i], from.row + i));
    for (const { x, row } of readers) {
      pen.moveTo(...point(row - 1 === from.row ? from.x : xs[row - 1 - from.row], row - 1));
      pen.lineTo(...point(x, row));
    }
    pen.stroke();
  }

  // Where rows share a pixel, pale boxes add up to a shade that shows how dense the graph is, and not to a solid bar.
  const boxHeight = Math.max(1, BOX_HEIGHT * down);
  pen.globalAlpha = 0.6 * Math.min(1, ROW_HEIGHT * down);
  pen.fillStyle = colour("--faint");
  for (const box of graph.boxes.values()) {
    const [x, y] = point(box.x, box.row);
    const boxWidth = Math.max(1, box.boxWidth * across);
    pen.fillRect(x - boxWidth / 2, y - boxHeight / 2, boxWidth, boxHeight);
  }
}
