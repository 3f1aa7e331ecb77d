// The live page's editor, built from the sections that `jw.describe` gives.

const KIND_TITLES = { body: "Bodies", joint: "Joints", character: "Characters", car: "Cars" };

function numberText(value) {
  if (typeof value !== "number") return value;
  const rounded = Number(value.toPrecision(4)), size = Math.abs(rounded);
  return size && (size < 1e-3 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

class Panel {
  constructor(send, select) {
    this.send = send;
    this.onSelect = select;
    const isOurs = (kind, item) => item === { body: DATA.pointer, joint: DATA.grab }[kind];
    this.menu = element("select", { ariaLabel: "Item", onchange: () => this.choose() });
    for (const [kind, { names }] of Object.entries(DATA.panel)) {
      const text = (name) => (kind !== "body" && DATA.panel.body.names.includes(name) ? `${name} (${kind})` : name);
      const option = (name, item) => (isOurs(kind, item) ? [] : element("option", { value: JSON.stringify([kind, item]) }, text(name)));
      const options = names.flatMap(option);
      if (options.length) this.menu.append(element("optgroup", { label: KIND_TITLES[kind] }, ...options));
    }
    const title = "Capture its frames where the bodies now stand, and mend it";
    this.rearm = element("button", { title, onclick: () => this.change({ do: "rearm", item: this.item }) }, "Re-arm");
    this.status = element("p");
    this.problem = element("p", { role: "alert" });
    this.fields = element("div", { className: "fields" });
    const chooser = element("div", { className: "chooser" }, this.menu, this.rearm, this.status, this.problem);
    this.element = element("aside", {}, chooser, this.fields);
    this.select("body", 0);
  }

  choose([kind, item] = JSON.parse(this.menu.value)) {
    this.wasChosen = true;
    this.select(kind, item);
  }

  select(kind, item) {
    if (this.fields.contains(document.activeElement)) document.activeElement.blur();
    Object.assign(this, { kind, item, updates: [] });
    this.menu.value = JSON.stringify([kind, item]);
    this.rearm.hidden = kind !== "joint";
    this.problem.textContent = "";
    this.fields.replaceChildren(...DATA.panel[kind].sections.map((section) => this.section(section)));
    this.fields.inert = true; // Until its values come.
    this.onSelect(kind === "body" ? item : null);
  }

  change(message) {
    this.problem.textContent = "";
    this.send(message);
  }

  update({ kind, item, values, idle }) {
    if (kind !== this.kind || item !== this.item) return;
    this.fields.inert = false;
    for (const update of this.updates) update(values, idle);
    setText(this.status, kind === "joint" ? this.jointStatus(values) : "");
  }

  jointStatus({ is_broken, is_attached, is_waiting, force, torque }) {
    const size = (vector) => Math.hypot(...vector).toFixed(1);
    if (is_attached[0]) return `Attached, under ${size(force)} N and ${size(torque)} N·m`;
    return is_broken[0] ? "Broken" : is_waiting[0] ? "Waiting for its bodies to be enabled" : "Off";
  }

  section({ title, is_subgroup, fields }) {
    const heading = title ? [element(is_subgroup ? "h3" : "h2", {}, title)] : [];
    const rows = fields.map((field) => (field.fields ? this.section(field) : this.row(field)));
    return element("section", {}, ...heading, ...rows);
  }

  row(field) {
    const shape = field.shape ?? [], count = shape.reduce((a, b) => a * b, 1);
    const inputs = field.kind === "bits"
      ? this.bits(field)
      : Array.from({ length: count }, (_, place) => this.input(field, place, count));
    const columns = field.kind === "bits" ? 4 : (shape.at(-1) ?? 1) > 4 ? 3 : (shape.at(-1) ?? 1);
    const style = `grid-template-columns: repeat(${columns}, 1fr)`;
    const className = columns > 2 && field.kind !== "bits" ? "row wide" : "row"; // So that an exponent has room.
    const name = element("span", {}, field.label, " ", element("small", {}, field.unit));
    return element("div", { className, title: field.description }, name, element("div", { className: "inputs", style }, ...inputs));
  }

  /** It writes to the item that is shown now, though a typed value may come only once another has been chosen. */
  writer(field, place) {
    const { kind, item } = this;
    return (value) => this.change({ do: "set", kind, item, name: field.name, place, value });
  }

  input(field, place, count) {
    const ariaLabel = count > 1 ? `${field.label} ${place + 1}` : field.label;
    const write = this.writer(field, place);
    let input, show;
    if (field.kind === "boolean") {
      input = element("input", { type: "checkbox", ariaLabel, onchange: () => write(input.checked) });
      show = (value) => (input.checked = value);
    } else if (field.kind === "choice" || field.kind === "body") {
      const bodies = [[-1, "none"], ...DATA.scenery.bodies.entries()].filter(([body]) => body !== DATA.pointer);
      input = menu(ariaLabel, field.kind === "body" ? bodies : [...field.choices.entries()], null, write);
      show = (value) => input.matches(":open") || input.choose(value);
      // An open list must not be disturbed, and not every browser can say whether it is open.
      if (!CSS.supports("selector(:open)")) show = (value) => document.activeElement === input || input.choose(value);
    } else {
      input = element("input", { type: "text", ariaLabel, spellcheck: false, autocomplete: "off" });
      let isTyped = false;
      input.oninput = () => (isTyped = true);
      input.onblur = () => isTyped && ((isTyped = false), write(input.value));
      input.onkeydown = ({ key }) => {
        isTyped &&= key !== "Escape";
        if (key === "Escape" || key === "Enter") input.blur();
      };
      show = (value) => document.activeElement === input || (input.value = numberText(value));
    }
    this.updates.push((values, idle) => {
      input.disabled = field.role === "fixed" || idle.includes(field.name);
      show(values[field.name][place]);
    });
    return input;
  }

  bits(field) {
    const first = Number(field.label.match(/\d+/) ?? 1); // As in "Layers 5 to 8".
    const boxes = Array.from({ length: Math.log2(field.range[1] + 1) }, (_, bit) =>
      element("input", { type: "checkbox", ariaLabel: `${field.label}: ${first + bit}` }));
    for (const box of boxes) box.onchange = () => this.writer(field, 0)(boxes.reduce((sum, one, bit) => sum | (one.checked << bit), 0));
    this.updates.push((values) => boxes.forEach((box, bit) => (box.checked = (values[field.name][0] >> bit) & 1)));
    return boxes.map((box, bit) => element("label", {}, box, String(first + bit)));
  }
}
