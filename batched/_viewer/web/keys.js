// The keys that drive a car or a character on the live page. They go by place, so any keyboard layout works.

const DRIVING = [[["KeyW", "ArrowUp"], ["KeyS", "ArrowDown"]], [["KeyA", "ArrowLeft"], ["KeyD", "ArrowRight"]], [["Space"], []]];

function listenForDriving(send) {
  const held = new Set(), any = (codes) => Number(codes.some((code) => held.has(code)));
  const tell = () => send({ do: "drive", keys: DRIVING.map(([more, less]) => any(more) - any(less)) });
  addEventListener("keydown", (event) => {
    if (!DRIVING.flat(2).includes(event.code) || !takeShortcut(event) || held.has(event.code)) return;
    held.add(event.code);
    tell();
  });
  addEventListener("keyup", (event) => held.delete(event.code) && tell());
  addEventListener("blur", () => held.size && (held.clear(), tell()));
}
