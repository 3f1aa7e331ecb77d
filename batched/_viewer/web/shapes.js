// The bodies of one world and their shapes, which are posed afresh for each world that is drawn.

const [STATIC, DYNAMIC, KINEMATIC, HIDDEN] = [0, 1, 2, 3];
const [ATTACHED, BROKEN] = [1, 2];
const NO_PART = -1;
const COLORS = { static: "#98a2b0", dynamic: "#f09a36", kinematic: "#3d8be0", "broken off": "#dc3c32" };
const GROUND_COLOR = "#c4cbd4";
const TILED = ["plane", "heightfield"];
const TILES = 200; // Along a plane's side. It moves with the view, and its edge is lost in the fog.

function checkered() {
  const side = 256, texels = new Uint8Array(4 * side * side).fill(255);
  for (let i = 0; i < side * side; i++) {
    if ((i % side < side / 2) !== (i < (side * side) / 2)) texels.fill(222, 4 * i, 4 * i + 3);
  }
  const texture = Object.assign(new THREE.DataTexture(texels, side, side), {
    wrapS: THREE.RepeatWrapping, wrapT: THREE.RepeatWrapping, magFilter: THREE.LinearFilter,
    minFilter: THREE.LinearMipmapLinearFilter, generateMipmaps: true, anisotropy: 4, needsUpdate: true,
  });
  texture.repeat.setScalar(TILES / 2);
  return texture;
}

/** All worlds are drawn with one geometry, which takes each one's heights in turn. */
function setHeights(geometry, heights) {
  const { position } = geometry.attributes;
  for (let i = 0; i < position.count; i++) position.setZ(i, heights[i]);
  position.needsUpdate = true;
  geometry.computeBoundingSphere();
}

class Bodies extends THREE.Group {
  constructor(scenery, meshes) {
    super();
    this.geometries = new Map();
    this.meshes = meshes;
    this.parts = scenery.parts;
    this.textures = new Textures(meshes);
    this.bodies = scenery.bodies.map(() => new THREE.Group());
    for (const body of this.bodies) this.add(body);
    const map = checkered(), shaped = new Set(scenery.shapes.map((shape) => shape.body));
    // A body with no shape gets a small mark, or nothing would show where it is.
    const marks = scenery.bodies.map((_, body) => ({ body, kind: "mark", color: [0.7, 0.7, 0.7, 1] }));
    this.hasTiles = scenery.shapes.some(({ kind }) => TILED.includes(kind));
    this.markSize = scenery.length / 8;
    this.shapes = [...scenery.shapes, ...marks.filter(({ body }) => !shaped.has(body))].map((shape) => {
      const material = new THREE.MeshLambertMaterial({ flatShading: "mesh" in shape });
      if (shape.kind === "plane") material.map = map;
      if (shape.kind === "heightfield") material.map = map.clone();
      if (shape.kind === "mesh" || shape.kind === "heightfield") material.side = THREE.DoubleSide;
      if (shape.texture || this.parts.some((part) => part.texture)) this.textures.attach(material, shape.kind);
      material.transparent = shape.color[3] < 1;
      material.depthWrite = !material.transparent;
      const mesh = Object.assign(new THREE.Mesh(undefined, material), { userData: shape, receiveShadow: true });
      mesh.castShadow = shape.kind !== "plane" && shape.color[3] > 0.5;
      this.bodies[shape.body].add(mesh);
      return mesh;
    });
  }

  /** Pose the bodies as in `moment`, or a `share` of the way from there to `next`. */
  pose({ moment, next, share }, collision) {
    const position = new THREE.Vector3(), rotation = new THREE.Quaternion();
    this.bodies.forEach((body, b) => {
      body.userData.state = moment.bodyState[b];
      body.visible = moment.bodyState[b] !== HIDDEN;
      vectorAt(moment.bodyPosition, b, body.position);
      quaternionAt(moment.bodyRotation, b, body.quaternion);
      if (share && moment.continues[0] && next.bodyState[b] !== HIDDEN) {
        body.position.lerp(vectorAt(next.bodyPosition, b, position), share);
        body.quaternion.slerp(quaternionAt(next.bodyRotation, b, rotation), share);
      }
    });
    this.shapes.forEach((mesh, s) => {
      const shape = mesh.userData, { kind } = shape, [a, b, c] = moment.shapeSize.subarray(3 * s, 3 * s + 3);
      const part = this.parts[moment.shapePart?.[s]] ?? shape;
      mesh.visible = ((collision ? shape.collides : shape.isShown) ?? true) && moment.shapePart?.[s] !== NO_PART;
      mesh.geometry = this.geometry(kind, collision ? part.mesh : part.surface, b / a);
      if ("firstHeight" in shape) setHeights(mesh.geometry, moment.heights.subarray(shape.firstHeight));
      if (kind === "mark") return mesh.scale.setScalar(this.markSize);
      vectorAt(moment.shapePosition, s, mesh.position);
      quaternionAt(moment.shapeRotation, s, mesh.quaternion);
      if (kind === "box" || kind === "ellipsoid" || "mesh" in mesh.userData) mesh.scale.set(a || 1, b || 1, c || 1); // A flat mesh has a 0.
      else if (kind === "cylinder") mesh.scale.set(a, a, b);
      else if (kind === "sphere" || kind === "capsule") mesh.scale.setScalar(a);
    });
  }

  /** Size the tiles, and slide each plane under the point in view, by whole pairs of them so that it seems to stay. */
  layTiles(focus, distance) {
    const tile = 2 ** Math.round(Math.log2(distance / 6));
    for (const { material, scale } of this.shapes.filter((one) => one.userData.kind === "heightfield")) {
      material.map.repeat.set(scale.x / tile / 2, scale.y / tile / 2);
    }
    for (const mesh of this.shapes.filter((one) => one.userData.kind === "plane")) {
      mesh.scale.set(1, 1, 1);
      const { x, y } = mesh.worldToLocal(focus.clone()).divideScalar(2 * tile).round();
      mesh.translateX(2 * tile * x).translateY(2 * tile * y).scale.set(TILES * tile, TILES * tile, 1);
      mesh.material.userData.shift?.value.set(2 * tile * x, 2 * tile * y);
    }
  }

  paint(moment, ownColors, selected) {
    const broken = new Set(), byState = Object.values(COLORS);
    moment.jointState.forEach((state, j) => {
      if (state === BROKEN) broken.add(moment.jointBodies[2 * j]).add(moment.jointBodies[2 * j + 1]);
    });
    for (const [s, mesh] of this.shapes.entries()) {
      const { material, userData: shape } = mesh, { body, kind, keepsColor } = shape;
      const { color, texture } = this.parts[moment.shapePart?.[s]] ?? shape;
      this.textures.cover(mesh, ownColors && texture, moment.shapeSize.subarray(3 * s, 3 * s + 3));
      const state = moment.bodyState[body], isGround = this.hasTiles ? TILED.includes(kind) : s === 0;
      if (ownColors || keepsColor) material.color.setRGB(color[0], color[1], color[2], THREE.SRGBColorSpace);
      else if (isGround && state === STATIC) material.color.set(GROUND_COLOR);
      else {
        material.color.set(state === DYNAMIC && broken.has(body) ? COLORS["broken off"] : byState[state]);
        material.color.multiplyScalar(1 - 0.14 * (body % 3)); // Neighbours differ a little, to show where they meet.
      }
      material.opacity = ownColors ? color[3] : Math.max(color[3], 0.15);
      material.emissive.copy(material.color).multiplyScalar(body === selected ? 0.45 : 0);
    }
  }

  /** Of unit size. A capsule cannot be stretched, so there is one for each ratio of length to radius. */
  geometry(kind, mesh, ratio) {
    const slender = kind === "capsule" ? Number((Number.isFinite(ratio) ? ratio : 0).toPrecision(3)) : 0;
    const key = `${kind} ${mesh} ${slender}`;
    if (!this.geometries.has(key)) {
      const make = {
        plane: () => new THREE.PlaneGeometry(1, 1, 20, 20),
        sphere: () => new THREE.SphereGeometry(1, 28, 18),
        ellipsoid: () => make.sphere(),
        box: () => new THREE.BoxGeometry(2, 2, 2),
        capsule: () => new THREE.CapsuleGeometry(1, 2 * slender, 6, 18).rotateX(Math.PI / 2),
        cylinder: () => new THREE.CylinderGeometry(1, 1, 2, 36).rotateX(Math.PI / 2),
        mark: () => new THREE.OctahedronGeometry(1),
        mesh: () => {
          const vertices = new THREE.BufferAttribute(this.meshes[`vertices${mesh}`].values, 3);
          const geometry = new THREE.BufferGeometry()
            .setAttribute("position", vertices)
            .setAttribute("uv", new THREE.BufferAttribute(vertices.array.filter((_, i) => i % 3 < 2), 2))
            .setIndex(new THREE.BufferAttribute(Uint32Array.from(this.meshes[`faces${mesh}`].values), 1));
          geometry.computeVertexNormals(); // Shadows are offset along them.
          const corners = this.meshes[`texcoords${mesh}`]?.values;
          return corners ? geometry.toNonIndexed().setAttribute("corner", new THREE.BufferAttribute(corners, 2)) : geometry;
        },
      };
      this.geometries.set(key, make[mesh === undefined ? kind : "mesh"]());
    }
    return this.geometries.get(key);
  }
}
