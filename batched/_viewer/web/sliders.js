// A slider for each actuator on the live page.

class Sliders {
  constructor(send) {
    this.rows = DATA.actuators.map(({ name, lower, upper }, item) => {
      const input = element("input", { type: "range", ariaLabel: name, min: lower, max: upper, step: "any" });
      let continues = false; // One drag is undone as a whole.
      input.oninput = () => (send({ do: "control", item, value: input.valueAsNumber, continues }), (continues = true));
      input.onchange = () => (continues = false);
      return { input, output: element("output"), name };
    });
    const row = ({ name, input, output }) => element("div", { className: "slider" }, element("span", {}, name), input, output);
    this.element = element("details", { open: true, hidden: !this.rows.length }, element("summary", {}, "Actuators"), ...this.rows.map(row));
  }

  update(controls) {
    this.rows.forEach(({ input, output }, item) => {
      if (!input.matches(":active")) input.value = controls[item];
      setText(output, numberText(controls[item]));
    });
  }
}
