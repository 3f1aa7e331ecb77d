// What a mouse or a finger does on the live page. Dragging a dynamic body moves it, and any other drag orbits.

const SLOP = 5; // Pixels that a click may move.

class Hand {
  constructor(stage, send, select) {
    Object.assign(this, { stage, send, select, fires: DATA.isByHand, pressed: null });
    // On the way down to the canvas, so that a press on a body never reaches the camera's controls.
    stage.element.addEventListener("pointerdown", (event) => this.down(event), true);
    addEventListener("pointermove", (event) => this.move(event));
    addEventListener("pointerup", (event) => this.up(event));
    addEventListener("pointercancel", (event) => this.up(event));
  }

  down(event) {
    if (this.pressed) {
      // A second finger: a pinch is no click, and does not disturb a drag.
      if (this.pressed.grabs) event.stopPropagation();
      else this.pressed = null;
      return;
    }
    if (event.button !== 0 || !event.isPrimary) return;
    const { ray, hits } = this.stage.cast(event), hit = hits.find(({ body }) => body !== DATA.pointer);
    const grabs = hit?.state === DYNAMIC;
    this.pressed = { id: event.pointerId, x: event.clientX, y: event.clientY, ray, hit, grabs, moved: false };
    if (!grabs) return;
    event.stopPropagation();
    this.stage.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const { pressed } = this;
    if (pressed?.id !== event.pointerId) return;
    if (!pressed.moved && Math.hypot(event.clientX - pressed.x, event.clientY - pressed.y) > SLOP) {
      pressed.moved = true;
      if (pressed.grabs) this.grab(pressed.hit);
    }
    if (!pressed.moved || !pressed.grabs) return;
    // The anchor keeps its distance from the eye, but stops short of what is static, or it would pull the body through.
    const { ray, hits } = this.stage.cast(event), obstacle = hits.find(({ state }) => state === STATIC);
    const distance = Math.min(pressed.hit.distance, (obstacle?.distance ?? Infinity) - this.stage.scenery.length);
    this.send({ do: "drag", target: ray.at(distance, new THREE.Vector3()).toArray() });
  }

  grab({ body, local }) {
    this.stage.isHeld = true; // A camera that followed the body would lead it on for ever.
    this.select(body);
    this.send({ do: "grab", body, point: local.toArray() });
  }

  up(event) {
    if (this.pressed?.id !== event.pointerId) return;
    const { moved, grabs, ray, hit } = this.pressed;
    this.pressed = null;
    this.stage.isHeld = false;
    if (moved && grabs) this.send({ do: "release" });
    if (moved || event.type !== "pointerup") return;
    if (!this.fires) return hit && this.select(hit.body);
    const far = hit?.distance ?? this.stage.controls.getDistance(), at = (way) => ray.at(way, new THREE.Vector3()).toArray();
    this.send({ do: "fire", origin: at(Math.max(far / 5, far - 10)), target: at(far) });
  }
}
