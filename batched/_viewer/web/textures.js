// Cover a shape with its texture. The shader places it as `_cameras/mapping.py` does.

const MAPPING = `
uniform sampler2D image;
uniform vec3 size, extents;
uniform vec2 repeat, shift;
uniform float faces;
uniform bool isShown, isCube, isUniform, hasTexcoords;
varying vec3 point, outward;
varying vec2 texcoord;

vec2 onSphere(vec3 unit) {
  return vec2(atan(unit.y, unit.x) / PI2, atan(length(unit.xy), unit.z) / PI);
}

vec2 onImage(vec3 p) {
  vec2 times = isUniform ? repeat * extents.xy : repeat, flip = vec2(0.5, -0.5), place;
  #if defined(PLANE)
    vec2 isEndless = step(size.xy, vec2(0));
    return flip * p.xy * times / extents.xy + mix(times / 2., vec2(-0.5), isEndless);
  #elif defined(BOX)
    vec3 unit = p / size;
    place = 0.5 + flip * (abs(outward.x) > 0.5 ? unit.yz : abs(outward.y) > 0.5 ? unit.xz : unit.xy);
  #elif defined(SPHERE) || defined(ELLIPSOID)
    place = onSphere(p / extents);
  #elif defined(CAPSULE)
    place = onSphere(outward);
    place.y = abs(p.z) < size.y ? 0.5 - 0.5 * p.z / size.y : 2. * place.y - step(p.z, 0.);
  #elif defined(CYLINDER)
    place = abs(outward.z) > 0.5 ? 0.5 + 0.5 * p.xy / size.x : vec2(onSphere(p).x, 0.5 - 0.5 * p.z / size.y);
  #else
    return hasTexcoords ? texcoord * times : flip * p.xy * times / extents.xy - 0.5;
  #endif
  #if !defined(BOX)
    place.x = fract(place.x);
  #endif
  return place * times;
}

vec2 onCube(vec3 p) {
  #if defined(CAPSULE)
    if (abs(p.z) > size.y) p.z = sign(p.z) * size.y * (1. + (abs(p.z) - size.y) / size.x);
  #endif
  #if defined(BOX) || defined(SPHERE) || defined(ELLIPSOID) || defined(CAPSULE) || defined(CYLINDER)
    p /= extents;
  #endif
  if (isUniform) p *= extents;
  vec3 a = abs(p);
  float most = max(max(a.x, a.y), a.z), axis = a.x == most ? 0. : a.y == most ? 1. : 2., way = sign(p[int(axis)]);
  vec2 place = axis == 0. ? vec2(-way * p.z, -p.y) : axis == 1. ? vec2(p.x, way * p.z) : vec2(way * p.x, -p.y);
  float edge = 0.5 / float(textureSize(image, 0).x);
  place = clamp(0.5 * place / most + 0.5, edge, 1. - edge);
  return vec2(place.x, (place.y + min(2. * axis + step(way, 0.), faces - 1.)) / faces);
}
`;

class Textures {
  constructor(channels) {
    this.channels = channels;
    this.images = new Map();
  }

  /** Give a material the code for a kind of shape. */
  attach(material, kind) {
    const values = {
      image: null, size: new THREE.Vector3(), extents: new THREE.Vector3(), stretch: new THREE.Vector3(),
      repeat: new THREE.Vector2(), shift: new THREE.Vector2(), faces: 1, isShown: false, isCube: false, isUniform: false,
      hasTexcoords: false,
    };
    material.userData = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, { value }]));
    material.defines = { [kind.toUpperCase()]: "" };
    material.onBeforeCompile = (shader) => {
      Object.assign(shader.uniforms, material.userData);
      shader.vertexShader = shader.vertexShader.replace("void main() {", `
        uniform vec3 stretch; attribute vec2 corner; varying vec3 point, outward; varying vec2 texcoord;
        void main() { point = position * stretch; outward = normal; texcoord = corner;`);
      shader.fragmentShader = shader.fragmentShader.replace("void main() {", `${MAPPING} void main() {`).replace(
        "#include <map_fragment>",
        `vec3 p = point + vec3(shift, 0);
        if (isShown) diffuseColor.rgb *= texture(image, isCube ? onCube(p) : onImage(p)).rgb;
        else {
          #include <map_fragment>
        }`,
      );
    };
  }

  /** Set what the shader reads, for a shape that has been posed. With no texture, it is drawn plain. */
  cover({ material: { userData: uniforms }, userData: { kind }, scale, geometry }, texture, size) {
    if (!uniforms.isShown || !(uniforms.isShown.value = Boolean(texture))) return;
    const [a, b, c] = kind === "plane" ? texture.drawnSize : size;
    const extents = ["sphere", "capsule", "cylinder"].includes(kind) ? [a, a, b || a] : [a, b, c];
    uniforms.size.value.set(a, b, c);
    uniforms.extents.value.fromArray(extents.map((half) => half || 1));
    uniforms.repeat.value.fromArray(texture.repeat);
    uniforms.stretch.value = scale;
    uniforms.image.value = this.image(texture);
    uniforms.hasTexcoords.value = "corner" in geometry.attributes;
    for (const name of ["faces", "isCube", "isUniform"]) uniforms[name].value = texture[name];
  }

  /** A cube has no mipmap, which would run its faces together. */
  image({ number, isCube }) {
    if (!this.images.has(number)) {
      const { shape: [height, width], values } = this.channels[`texture${number}`];
      const texels = new Uint8Array(4 * width * height).map((_, i) => (i % 4 < 3 ? values[i - (i >> 2)] : 255));
      this.images.set(number, Object.assign(new THREE.DataTexture(texels, width, height), {
        wrapS: THREE.RepeatWrapping, wrapT: THREE.RepeatWrapping, magFilter: THREE.LinearFilter, anisotropy: 4,
        minFilter: isCube ? THREE.LinearFilter : THREE.LinearMipmapLinearFilter, generateMipmaps: !isCube,
        colorSpace: THREE.SRGBColorSpace, needsUpdate: true,
      }));
    }
    return this.images.get(number);
  }
}
