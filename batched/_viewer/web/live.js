// The live page. It asks for one picture at a time, so a slow browser never falls behind the simulation.

start(async () => {
  const stage = new Stage(DATA.scenery, await unpack(DATA.scenery.meshes));
  const socket = new WebSocket(`ws://${location.host}/socket`);
  let changes = 0, asked = 0, latest = null;
  const post = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  const send = (message) => (post(message), (changes += message.do !== "drag"));

  const panel = new Panel(send, (body) => Object.assign(stage, { selected: body, stale: true }));
  const hand = new Hand(stage, send, (body) => panel.select("body", body));
  // A reload keeps the selection and Follow.
  const memory = JSON.stringify([DATA.title, DATA.scenery.bodies]), kept = JSON.parse(sessionStorage.getItem(memory));
  addEventListener("pagehide", () => sessionStorage.setItem(memory, JSON.stringify({ chosen: [panel.kind, panel.item], follow: stage.follow })));
  if (kept && DATA.panel[kept.chosen[0]]?.names[kept.chosen[1]]) panel.choose(kept.chosen);
  if (kept && kept.follow !== stage.follow) stage.setFollow(kept.follow);
  const sliders = new Sliders(send);
  panel.element.prepend(sliders.element);
  if (DATA.isDrivable) listenForDriving(send);
  const button = (text, message) => element("button", { onclick: () => panel.change(message()) }, text);
  const [undo, redo, reset] = ["Undo", "Redo", "Reset"].map((text) => button(text, () => ({ do: text.toLowerCase() })));
  const pause = button("Pause", () => ({ do: "pause", paused: !latest?.paused }));
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase(), isCommand = (event.ctrlKey || event.metaKey) && !event.target.matches('input[type="text"]');
    if (isCommand && "yz".includes(key)) (key === "y" || event.shiftKey ? redo : undo).click();
    else if ((key === "p" || (key === " " && !DATA.isDrivable)) && takeShortcut(event) && !event.repeat) pause.click();
  });
  const keys = DATA.isDrivable ? "W, A, S, D and Space drive, and P pauses." : "Space pauses.";
  const hint = `${DATA.remark} Drag a dynamic body to move it, and anything else to orbit. ${keys}`;
  const script = checkbox("Script", true, (scripted) => send({ do: "script", scripted }));
  Object.assign(script, { hidden: !DATA.hasScript, title: "The demo's own controls. An edit turns them off." });
  const clicks = menu("A click", [[true, "fires a ball"], [false, "selects a body"]], hand.fires, (fires) => (hand.fires = fires));
  const clock = element("output"), trouble = element("span", { role: "alert" });
  document.body.append(
    header(stage),
    element("main", {}, stage.element, panel.element),
    element(
      "footer", {}, pause, reset, undo, redo, script,
      element("label", {}, "A click", clicks), clock, trouble,
      element("span", { className: "hint" }, hint),
    ),
  );

  function look() {
    asked = changes;
    post({ do: "look", kind: panel.kind, item: panel.item });
  }

  async function show(answer) {
    const moment = momentOf(await unpack(answer.channels), 0, 0);
    if (!latest && !panel.wasChosen) panel.select("body", Math.max(moment.bodyState.findIndex((state) => state !== STATIC), 0));
    stage.stale ||= answer.channels.bytes !== latest?.channels.bytes;
    latest = { ...answer, moment };
    // An answer from before the last change would flick the control that made it back to its old value.
    if (asked === changes) {
      panel.update(answer);
      sliders.update(answer.controls);
      script.control.checked = answer.scripted;
    }
    setText(pause, answer.paused ? "Play" : "Pause");
    [undo.disabled, redo.disabled] = [!answer.canUndo, !answer.canRedo];
    setText(clock, `${answer.time.toFixed(1)} s`);
    if (socket.readyState === WebSocket.OPEN) setText(trouble, answer.halt || stage.causes(moment).map(({ name, text }) => `${name}: ${text}.`).join(" "));
    requestAnimationFrame(look);
  }

  socket.onopen = look;
  socket.onclose = () => setText(trouble, "The simulation has stopped. Run the command again, and reload this page.");
  socket.onmessage = ({ data }) => {
    const answer = JSON.parse(data);
    if ("problem" in answer) setText(panel.problem, answer.problem);
    else show(answer);
  };
  stage.renderer.setAnimationLoop(() => latest && stage.stale && stage.draw([{ label: "", moment: latest.moment }]));
});
