// The bar at the top of both pages: the title, the legend and what to show.

function header(stage) {
  const swatch = ([name, color]) => element("span", {}, element("i", { style: `background: ${color}` }), name);
  const legend = element("div", { className: "legend" }, ...Object.entries(COLORS).map(swatch));
  const toggle = (label, key) =>
    checkbox(label, false, (checked) => {
      stage.shown[key] = checked;
      legend.style.visibility = stage.shown.ownColors ? "hidden" : "";
      stage.stale = true;
    });
  const bodies = [[null, "nothing"], ...stage.scenery.bodies.entries()];
  return element(
    "header", {}, element("h1", {}, DATA.title), legend,
    toggle("Own colours", "ownColors"), toggle("Joint frames", "frames"), toggle("Limits", "limits"),
    toggle("Contacts", "contacts"),
    element("label", {}, "Follow", menu("Follow", bodies, stage.follow, (body) => stage.setFollow(body))),
  );
}
