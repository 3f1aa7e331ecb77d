// The bar at the top of both pages: the title, the legend and what to show.

function header(stage) {
  const swatch = ([name, color]) => element("span", {}, element("i", { style: `background: ${color}` }), name);
  const legend = element("div", { className: "legend" }, ...Object.entries(COLORS).map(swatch));
  const showLegend = () => (legend.style.visibility = stage.shown.ownColors ? "hidden" : "");
  showLegend();
  const toggle = (label, key) =>
    checkbox(label, stage.shown[key], (checked) => {
      stage.shown[key] = checked;
      showLegend();
      stage.stale = true;
    });
  const differ = stage.scenery.shapes.some(({ isShown, collides, mesh, surface }) => isShown !== collides || mesh !== surface);
  const bodies = [[null, "nothing"], ...stage.scenery.bodies.entries()];
  return element(
    "header", {}, element("h1", {}, DATA.title), legend,
    toggle("Own colours", "ownColors"), toggle("Joint frames", "frames"), toggle("Limits", "limits"),
    toggle("Contacts", "contacts"), Object.assign(toggle("Collision shapes", "collision"), { hidden: !differ }),
    element("label", {}, "Follow", menu("Follow", bodies, stage.follow, (body) => stage.setFollow(body))),
  );
}
