// The replay: its clock, its timeline, and the choice of worlds.

const GRID = 16; // The most worlds in view at once.
const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];

class Player {
  constructor(stage, channels) {
    const { times, labels } = DATA;
    Object.assign(this, { stage, channels, frame: 0, time: times[0], speed: 1, worlds: [0] });
    this.button = element("button", { onclick: () => this.setPlaying(!this.playing) });
    this.slider = element("input", {
      type: "range", ariaLabel: "Time", min: 0, max: times.length - 1, oninput: () => this.seek(this.slider.valueAsNumber),
    });
    this.clock = element("output");
    this.breaks = element("div", { className: "breaks" });
    this.choices = labels.map((label, world) => [[world], label]);
    for (let first = 0; labels.length > 1 && first < labels.length; first += GRID) {
      const worlds = [...labels.keys()].slice(first, first + GRID);
      const text = labels.length > GRID ? `Grid from ${labels[first]}` : `Grid of all ${labels.length}`;
      this.choices.splice(first / GRID, 0, [worlds, text]);
    }
    const first = this.choices.find(([worlds]) => worlds.length === 1)[0];
    this.chooser = menu("World", this.choices, first, (worlds) => this.show(worlds));
    this.chooser.hidden = labels.length === 1;
    this.element = element(
      "footer", {}, this.button, element("div", { className: "timeline" }, this.slider, this.breaks), this.clock,
      menu("Speed", SPEEDS.map((speed) => [speed, `${speed}×`]), 1, (speed) => (this.speed = speed)), this.chooser,
    );
    this.show([0]);
    this.setPlaying(times.length > 1 && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  setPlaying(playing) {
    this.playing = playing;
    this.time = DATA.times[this.frame];
    this.button.textContent = playing ? "Pause" : "Play";
    this.stage.stale = true;
  }

  seek(frame) {
    this.frame = Math.max(0, Math.min(frame, DATA.times.length - 1));
    this.setPlaying(false);
  }

  /** Choose the worlds in view, and mark their breaks. */
  show(worlds) {
    const byFrame = new Map();
    for (const { frame, time, world, joint } of DATA.breaks.filter((one) => worlds.includes(one.world))) {
      if (!byFrame.has(frame)) byFrame.set(frame, []);
      byFrame.get(frame).push(`${joint} broke by ${Number(time.toFixed(4))} s (${DATA.labels[world]})`);
    }
    const mark = ([frame, lines]) => {
      const title = [...lines.slice(0, 12), ...(lines.length > 12 ? [`and ${lines.length - 12} more`] : [])].join("\n");
      const style = `left: ${(100 * frame) / Math.max(DATA.times.length - 1, 1)}%`;
      return element("button", { title, ariaLabel: title, style, onclick: () => this.seek(frame) });
    };
    this.breaks.replaceChildren(...[...byFrame].map(mark));
    this.worlds = worlds;
    this.stage.stale = true;
  }

  advance(seconds) {
    const { times } = DATA;
    this.time += seconds * this.speed;
    if (this.time > times.at(-1) + 0.5 * this.speed) [this.time, this.frame] = [times[0], 0]; // It rests at the end.
    while (times[this.frame + 1] <= this.time) this.frame++;
  }

  /** While it plays, poses are blended between frames. A paused picture is a frame as it was recorded. */
  draw() {
    const { times, labels } = DATA, { frame, channels } = this;
    const share = (this.time - times[frame]) / (times[frame + 1] - times[frame]) || 0;
    const view = (world) => ({
      label: labels.length > 1 ? labels[world] : "", share,
      moment: momentOf(channels, frame, world), next: momentOf(channels, frame + 1, world),
    });
    this.stage.draw(this.worlds.map(view));
    const digits = times[1] - times[0] < 0.01 ? 3 : 2;
    this.slider.value = frame;
    this.slider.ariaValueText = `${times[frame].toFixed(digits)} s`;
    setText(this.clock, `${times[frame].toFixed(digits)} / ${times.at(-1).toFixed(digits)} s`);
  }

  press(event) {
    if (![" ", "ArrowLeft", "ArrowRight"].includes(event.key) || !takeShortcut(event)) return;
    if (event.key === " ") this.setPlaying(!this.playing);
    else this.seek(this.frame + (event.key === "ArrowLeft" ? -1 : 1));
  }
}

start(async () => {
  const stage = new Stage(DATA.scenery, await unpack(DATA.scenery.meshes));
  const player = new Player(stage, await unpack(DATA.channels));
  document.body.append(header(stage), element("main", {}, stage.element), player.element);
  addEventListener("keydown", (event) => player.press(event));
  let last;
  stage.renderer.setAnimationLoop((now) => {
    if (player.playing) player.advance(Math.min((now - (last ?? now)) / 1000, 0.25));
    if (player.playing || stage.stale) player.draw();
    last = now;
  });
});
