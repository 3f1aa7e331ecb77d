// Springs, joint frames, limits and contacts, as rods that show through the bodies.

const AXES = [new THREE.Vector3(1, 0, 0), new THREE.Vector3(0, 1, 0), new THREE.Vector3(0, 0, 1)];
const AXIS_COLORS = ["#e0201b", "#12a53a", "#1b50e0"].map((name) => new THREE.Color(name));
const [LIMIT_COLOR, NEEDLE_COLOR, CONTACT_COLOR] = ["#8a2be2", "#1d2530", "#00897b"].map((name) => new THREE.Color(name));
const SPRING_COLOR = new THREE.Color("#566273");

class Marks extends THREE.Group {
  constructor(length) {
    super();
    this.length = length;
    this.rod = new THREE.CylinderGeometry(1, 1, 1, 5).translate(0, 0.5, 0);
    this.paint = new THREE.MeshBasicMaterial({ depthTest: false, transparent: true, fog: false });
    this.reserve(256);
  }

  reserve(capacity) {
    this.rods?.removeFromParent().dispose();
    this.rods = Object.assign(new THREE.InstancedMesh(this.rod, this.paint, capacity), { frustumCulled: false });
    this.rods.renderOrder = 1;
    this.rods.setColorAt(0, LIMIT_COLOR);
    this.add(this.rods);
  }

  /** `bodies` must be posed. `pixel` is the length that one covers at the middle of the view. */
  draw(moment, bodies, shown, pixel) {
    this.lines = [];
    this.size = Math.max(0.6 * this.length, 14 * pixel);
    moment.jointState.forEach((state, j) => {
      if (state !== ATTACHED || !(shown.frames || shown.limits || moment.jointSprung[j])) return;
      const [a, b] = [0, 1].map((end) => this.jointFrame(moment, bodies, 2 * j + end));
      if (moment.jointSprung[j]) this.coil(b.position, a.position);
      if (shown.frames) this.axes(a, 1.4), this.axes(b, 0.7);
      if (shown.limits) this.limits(moment.jointLimits.subarray(18 * j), moment.jointCone.subarray(3 * j), a, b);
    });
    for (let c = 0; shown.contacts && c < moment.contactCount[0]; c++) {
      const point = vectorAt(moment.contactPosition, c), up = AXES[2].clone().multiplyScalar(2.5 * pixel);
      this.lines.push([point.clone().sub(up), up.add(point), CONTACT_COLOR, 3]);
      this.lines.push([point, vectorAt(moment.contactArrow, c).multiplyScalar(5 * this.size).add(point), CONTACT_COLOR, 1]);
    }
    this.upload(pixel);
  }

  upload(pixel) {
    if (this.lines.length > this.rods.instanceMatrix.count) this.reserve(2 * this.lines.length);
    const matrix = new THREE.Matrix4(), turn = new THREE.Quaternion(), along = new THREE.Vector3();
    this.lines.forEach(([from, to, color, width], i) => {
      const length = along.subVectors(to, from).length();
      turn.setFromUnitVectors(AXES[1], length ? along.divideScalar(length) : AXES[1]);
      this.rods.setMatrixAt(i, matrix.compose(from, turn, along.set(width * pixel, length, width * pixel)));
      this.rods.setColorAt(i, color);
    });
    this.rods.count = this.lines.length;
    this.rods.instanceMatrix.needsUpdate = this.rods.instanceColor.needsUpdate = this.visible = this.rods.count > 0;
  }

  /** One body's copy of a joint's frame. The world has the number after the last body's. */
  jointFrame(moment, bodies, end) {
    const position = vectorAt(moment.jointAnchors, end), rotation = quaternionAt(moment.jointRotations, end);
    const body = bodies[moment.jointBodies[end]];
    if (body) position.applyQuaternion(body.quaternion).add(body.position), rotation.premultiply(body.quaternion);
    const middle = body?.children[0].position.clone().applyQuaternion(body.quaternion).add(body.position) ?? position;
    return { position, rotation, toBody: middle.clone().sub(position).applyQuaternion(rotation.clone().invert()) };
  }

  /** Join points that are given in a frame's axes. */
  path({ position, rotation }, points, color, width = 0.8) {
    const placed = points.map((point) => point.clone().applyQuaternion(rotation).add(position));
    for (let i = 1; i < placed.length; i++) this.lines.push([placed[i - 1], placed[i], color, width]);
  }

  coil(from, to) {
    const along = to.clone().sub(from), length = along.length(), radius = Math.min(this.size / 4, length / 8);
    if (length < this.length / 100) return;
    const turn = (i) => new THREE.Vector3(radius * Math.cos(i * 0.7), radius * Math.sin(i * 0.7), (length * (i + 8)) / 88);
    const points = [new THREE.Vector3(), ...Array.from({ length: 73 }, (_, i) => turn(i)), new THREE.Vector3(0, 0, length)];
    const rotation = new THREE.Quaternion().setFromUnitVectors(AXES[2], along.normalize());
    this.path({ position: from, rotation }, points, SPRING_COLOR);
  }

  axes(frame, width) {
    AXES.forEach((axis, k) => {
      this.path(frame, [new THREE.Vector3(), axis.clone().multiplyScalar(this.size)], AXIS_COLORS[k], 0.8 * width);
    });
  }

  limits(limits, [isBall, towardsY, towardsZ], a, b) {
    const relative = b.rotation.clone().invert().multiply(a.rotation), position = a.position;
    const range = (k) => limits.subarray(3 * k + 1, 3 * k + 3), isLimited = (k) => limits[3 * k] > 0.5;
    for (const k of [0, 1, 2].filter(isLimited)) this.rail(a, b, k, ...range(k));
    if (isBall > 0.5) {
      const twist = new THREE.Quaternion(relative.x, 0, 0, relative.w).normalize();
      const swung = a.rotation.clone().multiply(twist.clone().invert());
      this.cone({ position, rotation: b.rotation }, a, towardsY, towardsZ);
      return this.arc({ position, rotation: swung }, 0, ...range(3), 2 * Math.atan2(twist.x, twist.w), 0.7 * this.size);
    }
    // The angles are intrinsic XYZ, so each turns about an axis that those before it have moved.
    const angles = new THREE.Euler().setFromQuaternion(relative, "XYZ").toArray(), rotation = b.rotation.clone();
    for (let k = 0; k < 3; k++) {
      // The arc is turned to where A is, so that the needle lies along the door or the limb that it measures.
      const [x, y] = [1, 2].map((after) => a.toBody.getComponent((k + after) % 3));
      const side = Math.hypot(x, y) > this.length / 20 ? Math.atan2(y, x) : 0;
      const frame = { position, rotation: new THREE.Quaternion().setFromAxisAngle(AXES[k], side).premultiply(rotation) };
      if (isLimited(3 + k)) this.arc(frame, k, ...range(3 + k), angles[k], 1.2 * this.size);
      rotation.multiply(new THREE.Quaternion().setFromAxisAngle(AXES[k], angles[k]));
    }
  }

  rail(a, b, k, lower, upper) {
    const travel = a.position.clone().sub(b.position).applyQuaternion(b.rotation.clone().invert()).getComponent(k);
    const at = (along, across = 0) => AXES[k].clone().multiplyScalar(along).addScaledVector(AXES[(k + 2) % 3], across);
    const tick = (along, color) => this.path(b, [at(along, -this.size / 2), at(along, this.size / 2)], color);
    this.path(b, [at(lower), at(upper)], LIMIT_COLOR);
    tick(lower, LIMIT_COLOR), tick(upper, LIMIT_COLOR), tick(travel, NEEDLE_COLOR);
  }

  arc(frame, k, lower, upper, angle, radius) {
    const span = Math.min(upper - lower, 2 * Math.PI), count = Math.ceil(span / 0.25) || 1, center = new THREE.Vector3();
    const at = (turn) => AXES[(k + 1) % 3].clone().multiplyScalar(radius).applyAxisAngle(AXES[k], turn);
    const rim = Array.from({ length: count + 1 }, (_, i) => at(lower + (span * i) / count));
    this.path(frame, [center, ...rim], LIMIT_COLOR);
    this.path(frame, [center, at(upper)], LIMIT_COLOR);
    this.path(frame, [center, at(angle).multiplyScalar(1.15)], NEEDLE_COLOR);
  }

  cone(frame, a, towardsY, towardsZ) {
    const radius = 1.4 * this.size, center = new THREE.Vector3();
    const rim = Array.from({ length: 25 }, (_, i) => {
      const y = towardsY * Math.cos((i * Math.PI) / 12), z = towardsZ * Math.sin((i * Math.PI) / 12);
      const lean = Math.hypot(y, z), across = lean && Math.sin(lean) / lean;
      return new THREE.Vector3(Math.cos(lean), y * across, z * across).multiplyScalar(radius);
    });
    this.path(frame, rim, LIMIT_COLOR);
    for (let i = 0; i < 24; i += 6) this.path(frame, [center, rim[i]], LIMIT_COLOR, 0.5);
    this.path(a, [center, AXES[0].clone().multiplyScalar(1.15 * radius)], NEEDLE_COLOR);
  }
}
