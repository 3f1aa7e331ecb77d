// Build the page's elements. Strings become text nodes, so no name is ever read as markup.

const DATA = JSON.parse(document.getElementById("data").textContent);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function checkbox(label, checked, change) {
  const input = element("input", { type: "checkbox", checked, onchange: () => change(input.checked) });
  return element("label", {}, input, label);
}

/** `choices` are pairs of a value and its text. */
function menu(ariaLabel, choices, chosen, change) {
  const select = element("select", { ariaLabel, onchange: () => change(choices[select.selectedIndex][0]) });
  for (const [, text] of choices) select.append(element("option", {}, text));
  select.choose = (value) => (select.selectedIndex = choices.findIndex(([own]) => own === value));
  select.choose(chosen);
  return select;
}

// A control that was reached by Tab keeps its keys. One that was clicked does not.
let isTabbing = false;
addEventListener("pointerdown", () => (isTabbing = false), true);
addEventListener("keydown", (event) => (isTabbing ||= event.key === "Tab"), true);

/** Whether a key press is the page's to act on. If so, no control sees it. */
function takeShortcut(event) {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches('input[type="text"]')) return false;
  if (isTabbing && target.matches("button, select, input, summary") && !(target.type === "range" && event.key === " ")) return false;
  event.preventDefault();
  if (!isTabbing) target.blur();
  return true;
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function start(main) {
  main().catch((error) => {
    const text = `This page cannot be drawn. It needs a browser from 2023 or later, with WebGL 2 on. (${error.message})`;
    document.body.replaceChildren(element("p", { className: "failure", role: "alert" }, text));
    console.error(error);
  });
}
