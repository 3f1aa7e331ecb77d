// The canvas: the light, the orbiting camera, and a cell for each world in view.

const SKY = "#e3ebf5", FIELD_OF_VIEW = 40, SUN = new THREE.Vector3(-0.3, -0.5, 0.81).normalize();

class Stage {
  constructor(scenery, meshes) {
    this.scenery = scenery;
    this.shown = { frames: false, limits: false, contacts: false, collision: false, ownColors: scenery.isColored };
    this.selected = null;
    this.renderer = new THREE.WebGLRenderer({ antialias: true });
    this.renderer.shadowMap.enabled = true;
    this.canvas = Object.assign(this.renderer.domElement, { role: "img", ariaLabel: "The simulated bodies" });
    this.cells = element("div", { className: "cells" });
    this.element = element("div", { className: "stage" }, this.canvas, this.cells);

    this.bodies = new Bodies(scenery, meshes);
    this.marks = new Marks(scenery.length);
    this.sun = Object.assign(new THREE.DirectionalLight("#fff", 1.9), { castShadow: true });
    const ambient = new THREE.HemisphereLight("#fff", "#8c8f99", 1.6);
    ambient.position.copy(AXES[2]);
    this.scene = Object.assign(new THREE.Scene(), { background: new THREE.Color(SKY), fog: new THREE.Fog(SKY) });
    this.scene.add(this.bodies, this.marks, this.sun, this.sun.target, ambient);

    // While a body is followed, `orbit` is relative to that body in each world. `camera` is what draws.
    const { target, follow, distance, azimuth, elevation } = scenery.view;
    this.follow = follow;
    this.camera = new THREE.PerspectiveCamera();
    this.orbit = new THREE.PerspectiveCamera(FIELD_OF_VIEW);
    this.orbit.up.copy(AXES[2]);
    this.controls = new THREE.OrbitControls(this.orbit, this.canvas);
    if (follow === null) this.controls.target.fromArray(target);
    const level = Math.cos(elevation);
    this.orbit.position.set(level * Math.cos(azimuth), level * Math.sin(azimuth), Math.sin(elevation));
    this.orbit.position.multiplyScalar(distance).add(this.controls.target);
    this.controls.update();
    this.offset = new THREE.Vector3(...(follow === null ? [] : target));

    this.stale = true;
    this.controls.addEventListener("change", () => (this.stale = true));
    this.canvas.addEventListener("webglcontextrestored", () => (this.stale = true));
    new ResizeObserver(() => (this.stale = true)).observe(this.element);
  }

  /** Centre the view on a body from now on; or, with null, leave it where it is. */
  setFollow(body) {
    const shift = body === null ? this.offset : this.controls.target.clone().negate();
    this.orbit.position.add(shift);
    this.controls.target.add(shift);
    this.follow = body;
    this.stale = true;
  }

  /** Each view has a `label` and a `moment`, and perhaps a `next` one and the `share` of the way to that. */
  draw(views) {
    const { clientWidth: width, clientHeight: height } = this.element, { renderer } = this;
    if (!width || !height) return;
    const ratio = Math.min(devicePixelRatio, 2), size = renderer.getSize(new THREE.Vector2());
    if (size.x !== width || size.y !== height || renderer.getPixelRatio() !== ratio) {
      renderer.setDrawingBufferSize(width, height, ratio);
    }
    const room = (columns) => Math.min(width / columns / 1.2, height / Math.ceil(views.length / columns));
    const columns = views.map((_, i) => i + 1).reduce((best, count) => (room(count) > room(best) ? count : best));
    const w = width / columns, h = height / Math.ceil(views.length / columns);
    this.label(views, columns);
    this.setShadowSize(views.length > 4 ? 512 : views.length > 1 ? 1024 : 2048);
    renderer.setScissorTest(false);
    renderer.setClearColor("#fff");
    renderer.clear();
    renderer.setScissorTest(true);
    views.forEach((view, i) => {
      const cell = [(i % columns) * w, height - (Math.floor(i / columns) + 1) * h, w, h];
      renderer.setViewport(...cell);
      renderer.setScissor(...cell);
      this.drawWorld(view, w, h);
    });
    this.stale = false;
  }

  drawWorld(view, width, height) {
    const { bodies, camera } = this, distance = this.controls.getDistance();
    bodies.pose(view, this.shown.collision);
    bodies.paint(view.moment, this.shown.ownColors, this.selected);
    if (this.follow === null) this.offset.set(0, 0, 0);
    else if (!this.isHeld) this.offset.copy(bodies.bodies[this.follow].position);
    const focus = this.controls.target.clone().add(this.offset);
    bodies.layTiles(focus, distance);

    // The field of view spans the shorter side.
    const pixel = (2 * distance * Math.tan((FIELD_OF_VIEW * Math.PI) / 360)) / Math.min(width, height);
    camera.fov = (Math.atan((pixel * height) / 2 / distance) * 360) / Math.PI;
    Object.assign(camera, { aspect: width / height, near: distance / 50, far: 14 * distance });
    camera.position.addVectors(this.orbit.position, this.offset);
    camera.quaternion.copy(this.orbit.quaternion);
    camera.updateProjectionMatrix();
    Object.assign(this.scene.fog, { near: 2 * distance, far: 11 * distance });

    const { shadow } = this.sun, reach = 1.3 * distance;
    this.sun.target.position.copy(focus);
    this.sun.position.copy(focus).addScaledVector(SUN, 4 * distance);
    Object.assign(shadow.camera, { left: -reach, right: reach, top: reach, bottom: -reach, near: 0, far: 8 * distance });
    shadow.camera.updateProjectionMatrix();
    shadow.normalBias = (3 * reach) / shadow.mapSize.x;

    this.marks.draw(view.moment, bodies.bodies, this.shown, pixel);
    this.renderer.render(this.scene, camera);
  }

  setShadowSize(side) {
    const { shadow } = this.sun;
    if (shadow.mapSize.x === side) return;
    shadow.mapSize.setScalar(side);
    shadow.dispose();
    shadow.map = null;
  }

  label(views, columns) {
    this.cells.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
    if (this.cells.children.length !== views.length) {
      const cell = () => element("div", {}, element("span"), " ", element("span", { className: "flag" }));
      this.cells.replaceChildren(...views.map(cell));
    }
    views.forEach(({ label, moment }, i) => {
      const [name, flags] = this.cells.children[i].children;
      setText(name, label);
      setText(flags, this.causes(moment).map((cause) => cause.name).join(", "));
    });
  }

  causes(moment) {
    return this.scenery.causes.filter(({ bit }) => moment.errors[0] & bit);
  }

  /** The ray under a pointer, and the shapes that it meets, nearest first. There must be one view. */
  cast({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect(), caster = new THREE.Raycaster();
    const place = new THREE.Vector2((2 * (clientX - left)) / width - 1, 1 - (2 * (clientY - top)) / height);
    caster.setFromCamera(place, this.camera);
    const hits = caster.intersectObjects(this.bodies.shapes.filter((mesh) => mesh.visible && mesh.parent.visible), false);
    return {
      ray: caster.ray,
      hits: hits.map(({ object, point, distance }) => ({
        body: object.userData.body, state: object.parent.userData.state, point, distance,
        local: object.parent.worldToLocal(point.clone()),
      })),
    };
  }
}
