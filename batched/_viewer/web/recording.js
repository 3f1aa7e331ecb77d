// Undo packing.py, and read one world at one moment.

async function unpack({ layout, bytes: text }) {
  const binary = atob(text), deflated = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) deflated[i] = binary.charCodeAt(i);
  const inflater = new DecompressionStream("deflate"), writer = inflater.writable.getWriter();
  writer.write(deflated);
  writer.close();
  const bytes = new Uint8Array(await new Response(inflater.readable).arrayBuffer()), channels = {};
  let at = 0;
  for (const { name, shape, step } of layout) {
    const size = shape.reduce((a, b) => a * b), width = size / shape[0], values = new Float32Array(size);
    for (let column = 0; column < width; column++) {
      for (let row = 0, sum = 0; row < shape[0]; row++, at++) {
        const code = bytes[at] | (bytes[at + size] << 8) | (bytes[at + 2 * size] << 16) | (bytes[at + 3 * size] << 24);
        sum += (code >>> 1) ^ -(code & 1);
        values[row * width + column] = sum * step;
      }
    }
    at += 3 * size;
    channels[name] = { shape, values };
  }
  return channels;
}

/** Each channel's numbers for one frame and world. */
function momentOf(channels, frame, world) {
  const moment = {};
  for (const [name, { shape: [frames, worlds], values }] of Object.entries(channels)) {
    const width = values.length / frames / worlds, at = (Math.min(frame, frames - 1) * worlds + world) * width;
    moment[name] = values.subarray(at, at + width);
  }
  return moment;
}

function vectorAt(values, i, into = new THREE.Vector3()) {
  return into.fromArray(values, 3 * i);
}

/** Ours are (w, x, y, z), and three.js's (x, y, z, w). */
function quaternionAt(values, i, into = new THREE.Quaternion()) {
  return into.set(values[4 * i + 1], values[4 * i + 2], values[4 * i + 3], values[4 * i]).normalize();
}
