// Sends the inspector's forms and shows the reply as it arrives: one line of JSON, holding HTML, for each event.

let output, running;

function show(html) {
  output.insertAdjacentHTML("beforeend", html);
}

function note(text) {
  output.append(Object.assign(document.createElement("p"), { className: "notice warn", textContent: text }));
}

async function call(address, body, signal) {
  const reply = await fetch(address, { method: "POST", body, signal, redirect: "manual" });
  if (!reply.ok) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    return note(page.querySelector("[role=alert]")?.textContent ?? "You are signed out. Reload the page and try again.");
  }
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    lines.filter(Boolean).map((line) => JSON.parse(line)).forEach(show);
  }
  output.querySelector("form :is(input:not([type=hidden]), select, button)")?.focus();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-call]")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const stop = document.getElementById("stop");
  output = document.getElementById("output");
  output.hidden = false;
  output.scrollIntoView({ block: "nearest" });
  running?.abort();
  if (output.contains(form)) form.remove();
  else output.replaceChildren();
  const mine = (running = new AbortController());
  stop.hidden = false;
  try {
    await call(form.getAttribute("action"), body, mine.signal);
  } catch {
    if (running === mine) note(mine.signal.aborted ? "Cancelled." : "The connection broke. The call may have run.");
  }
  if (running === mine) stop.hidden = true;
});

document.addEventListener("click", ({ target }) => {
  if (target.id === "stop") running.abort();
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-find]")) return;
  for (const link of target.parentElement.querySelectorAll("a")) {
    link.hidden = !link.textContent.toLowerCase().includes(target.value.trim().toLowerCase());
  }
});
