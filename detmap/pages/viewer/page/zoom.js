// Zoom and pan, shared by the drawings that stand side by side.
const MOST_ZOOM = 60;

export class Zoom {
  dragged = 0;

  constructor(drawings, whole, view, onChange) {
    this.drawings = drawings;
    this.whole = whole;
    this.onChange = onChange;
    this.show(view ?? whole);
    for (const drawing of drawings) this.#listenTo(drawing);
  }

  show([x, y, width, height]) {
    const [, , wholeWidth, wholeHeight] = this.whole;
    const within = (start, size, end) => Math.min(Math.max(start + size / 2, 0), end) - size / 2;
    this.view = [within(x, width, wholeWidth), within(y, height, wholeHeight), width, height];
    for (const drawing of this.drawings) drawing.update({ view: this.view });
    this.onChange(this.view);
  }

  by(factor, fixed) {
    const [x, y, width, height] = this.view;
    const [fixedX, fixedY] = fixed ?? [x + width / 2, y + height / 2];
    const ratio = Math.max(1 / factor, this.whole[2] / MOST_ZOOM / width);
    if (width * ratio >= this.whole[2]) this.show(this.whole);
    else this.show([fixedX + (x - fixedX) * ratio, fixedY + (y - fixedY) * ratio, width * ratio, height * ratio]);
  }

  to([x, y, width, height]) {
    const [, , wholeWidth, wholeHeight] = this.whole;
    const share = Math.max((2 * width) / wholeWidth, (2 * height) / wholeHeight, 0.1);
    const size = [share * wholeWidth, share * wholeHeight];
    this.show(share >= 1 ? this.whole : [x + (width - size[0]) / 2, y + (height - size[1]) / 2, ...size]);
  }

  #listenTo(drawing) {
    const { element } = drawing;
    const pointers = new Map();
    const pointAt = ({ clientX, clientY }) => {
      const [corner, { scale, left, top }] = [element.getBoundingClientRect(), drawing.placement];
      return [(clientX - corner.x - left) / scale, (clientY - corner.y - top) / scale];
    };
    const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    element.onwheel = (event) => {
      event.preventDefault();
      this.by(Math.exp(-Math.max(Math.min(event.deltaY * (event.deltaMode ? 30 : 1), 120), -120) / 400), pointAt(event));
    };
    element.ondblclick = (event) => this.by(2, pointAt(event));
    element.onpointerdown = (event) => {
      pointers.set(event.pointerId, event);
      this.dragged = 0;
    };
    element.onpointerup = element.onpointerleave = element.onpointercancel = (event) => pointers.delete(event.pointerId);
    element.onpointermove = (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return;
      const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
      const [[fromX, fromY], [toX, toY], [x, y, width, height]] = [pointAt(last), pointAt(event), this.view];
      if (other) this.by(apart(event, other) / apart(last, other), pointAt(other));
      else this.show([x + fromX - toX, y + fromY - toY, width, height]);
      this.dragged += apart(event, last);
      pointers.set(event.pointerId, event);
    };
  }
}
