// The number boxes hold the scenario. Each change is a new turn, and results count as current only
// when the server has answered the latest. While it works, the turns between are never sent, so a
// drag builds up no queue. Buttons send the settings along, and so never act on earlier ones.
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const STORE = `mnarimpute-${document.querySelector("header").dataset.visit}`;
const STOPPED = "The explorer has stopped, so this page no longer responds. Start it again to go on.";
const controls = all(".slider").map((row) => ({
  row,
  number: row.dataset.number,
  neutral: Number(row.dataset.neutral),
  stops: JSON.parse(row.dataset.stops),
  group: row.parentElement.dataset.group,
  range: row.querySelector("[type=range]"),
  box: row.querySelector("[type=number]"),
}));
const ofRanks = (control) => ["multiply", "weights"].includes(control.group);
const groups = controls.filter((own) => own.group === "like");
const values = {};
let [turn, sent, answered, connected, stopped, fading] = [0, 0, 0, false, false, null];

const settings = () => ({ values: { ...values }, whom: byId("whom").value });

function say(text, { failed = false, lasting = false } = {}) {
  if (stopped) return;
  clearTimeout(fading);
  byId("message").textContent = text;
  byId("message").classList.toggle("failed", failed);
  if (!lasting) fading = setTimeout(() => say(""), 4000 + 60 * text.length);
}

function send() {
  document.body.classList.toggle("stale", answered !== turn || stopped);
  if (!connected || sent !== answered || sent === turn) return;
  sent = turn;
  const inputs = { settings: settings(), estimate: byId("term").value, focus: byId("item").value, turn };
  for (const [name, value] of Object.entries(inputs)) Shiny.setInputValue(name, value);
}

function changed() {
  const menus = ["term", "item", "form"].map((id) => [id, byId(id).value]);
  sessionStorage.setItem(STORE, JSON.stringify({ settings: settings(), menus }));
  turn += 1;
  send();
}

function set(control, value, { typed = false } = {}) {
  const distances = control.stops.map((stop) => Math.abs(stop - value));
  control.range.value = distances.indexOf(Math.min(...distances));
  control.range.setAttribute("aria-valuetext", value);
  control.row.classList.toggle("moved", value !== control.neutral);
  if (!typed) control.box.value = value;
  if (value === control.neutral) delete values[control.number];
  else values[control.number] = value;
}

function show({ values: given, whom }) {
  for (const control of controls) set(control, given[control.number] ?? control.neutral);
  const ranked = controls.find((own) => own.number in values && ofRanks(own));
  if (ranked) byId("form").value = ranked.group;
  byId("like").value = groups.find((own) => own.number in values)?.number ?? "";
  byId("whom").value = whom;
  arrange();
}

function arrange() {
  const open = [byId("item").value, byId("form").value];
  for (const group of all("[data-group]")) group.hidden = !open.includes(group.dataset.group);
  const offered = controls.filter((own) => open.includes(own.group));
  const before = byId("control").value;
  byId("control").replaceChildren(
    ...offered.map((own) => {
      const label = own.row.querySelector("span").textContent;
      return new Option(label, own.number, false, own.number === before);
    }),
  );
  byId("unit").textContent = byId("term").selectedOptions[0].dataset.unit;
  changed();
}

function ask(request) {
  const whole = { ...request, settings: settings(), term: byId("term").value };
  Shiny.setInputValue("request", whole, { priority: "event" });
}

async function download(button) {
  button.disabled = true;
  say(`Preparing the ${button.textContent.toLowerCase()}…`, { lasting: true });
  try {
    const body = JSON.stringify({ settings: settings(), term: byId("term").value });
    const reply = await fetch(`download/${button.id}`, { method: "POST", body });
    if (!reply.ok) return say(await reply.text(), { failed: true });
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await reply.blob());
    link.download = reply.headers.get("File-Name");
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    say(`Downloaded ${link.download}.`);
  } catch {
    say("The download failed.", { failed: true });
  } finally {
    button.disabled = stopped;
  }
}

for (const control of controls) {
  control.range.addEventListener("input", () => {
    set(control, control.stops[control.range.value]);
    changed();
  });
  control.box.addEventListener("input", () => {
    if (Number.isNaN(control.box.valueAsNumber)) return;
    set(control, control.box.valueAsNumber, { typed: true });
    changed();
  });
  control.box.addEventListener("blur", () => set(control, values[control.number] ?? control.neutral));
}

byId("term").addEventListener("change", () => {
  byId("item").value = byId("term").selectedOptions[0].dataset.item;
  arrange();
});
byId("item").addEventListener("change", arrange);
byId("whom").addEventListener("change", changed);
byId("like").addEventListener("change", () => {
  for (const own of groups) set(own, Number(own.number === byId("like").value));
  changed();
});
byId("form").addEventListener("change", () => {
  for (const own of controls) if (ofRanks(own)) set(own, own.neutral);
  arrange();
});
byId("reset").addEventListener("click", () => show({ values: {}, whom: "all" }));

byId("keeping").addEventListener("submit", (event) => {
  event.preventDefault();
  ask({ do: "keep", name: byId("name").value });
  byId("name").value = "";
});

byId("solving").addEventListener("submit", (event) => {
  event.preventDefault();
  say("Searching…", { lasting: true });
  const [control, on] = [byId("control").value, byId("on").value];
  ask({ do: "solve", control, on, threshold: byId("threshold").valueAsNumber });
});

const keyOf = (element) => element.closest("[data-key]")?.dataset.key;
byId("kept_list").addEventListener("click", ({ target, detail }) => {
  // The second click of a double click may land on the row that has moved up.
  if (target.dataset.do && detail < 2) ask({ do: target.dataset.do, key: keyOf(target) });
});
byId("kept_list").addEventListener("change", ({ target }) => {
  ask({ do: "rename", key: keyOf(target), name: target.value });
});
for (const button of all("[data-download]")) button.addEventListener("click", () => download(button));

Shiny.addCustomMessageHandler("reply", (reply) => {
  say(reply.message, reply);
  if (reply.settings) show(reply.settings);
});

new MutationObserver(() => {
  answered = Number(document.querySelector("[data-turn]")?.dataset.turn ?? sent);
  send();
}).observe(byId("summary"), { childList: true });

$(document).on("shiny:sessioninitialized", () => {
  connected = true;
  send();
});

$(document).on("shiny:disconnected", () => {
  say(STOPPED, { failed: true, lasting: true });
  [connected, stopped] = [false, true];
  for (const element of all("input, select, button")) element.disabled = true;
  send();
});

// A page that Back brings out of the browser's cache has lost its connection.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());

const stored = JSON.parse(sessionStorage.getItem(STORE));
for (const [id, value] of stored?.menus ?? []) byId(id).value = value;
show(stored?.settings ?? { values: {}, whom: "all" });
