// Works the dashboard of a fleet of three. `binary/dashboard.rs` starts it, with the admin port and
// each instance's own. With SCREENSHOTS set to a folder, it also fills the chart and takes pictures.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");

const [admin, ...ports] = process.argv.slice(2);
const HTML = '<img src=x onerror="window.ran=1"><b>Eve</b>';

async function post(instance, path, body) {
  const url = `http://127.0.0.1:${ports[instance % ports.length]}${path}`;
  return (await fetch(url, { method: "POST", body: JSON.stringify(body) })).json();
}
const logIn = (instance, user) => post(instance, "/v1/check", { attributes: { path: "/login", user } });

async function until(what, holds) {
  for (const deadline = Date.now() + 30_000; !(await holds()); await sleep(50)) {
    assert(Date.now() < deadline, `timed out until ${what}`);
  }
}

async function traffic(signal) {
  for (let tick = 0; tick < 1200 && !signal.aborted; tick++) {
    const wave = (mean, period) => Math.round(mean * (1 + 0.35 * Math.sin(tick / period) + 0.15 * Math.sin(tick / 7)));
    const some = (count, make) => Array.from({ length: count }, (_, n) => ({ attributes: { ip: `198.51.100.${n}`, ...make(n) } }));
    const checks = [
      ...some(wave(14, 45), (n) => ({ path: "/api/orders", "header.x-api-key": `sk-hush-${n}` })),
      ...some(tick % 400 > 200 && tick % 400 < 300 ? wave(26, 20) : 3, () => ({ path: "/api/export", "header.x-api-key": "sk-hush-greedy" })),
      ...some(wave(9, 30), (n) => ({ path: "/search", tenant: n % 3 ? "acme" : "globex" })),
    ];
    await Promise.all([post(tick, "/v1/check/batch", checks), sleep(100)]);
  }
}

async function operate(page) {
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on("request", (request) => request.url().startsWith(`http://127.0.0.1:${admin}/`) || errors.push(request.url()));
  await page.goto(`http://127.0.0.1:${admin}/`);
  await page.getByLabel("admin token").fill("hush");
  await page.keyboard.press("Enter");

  const login = page.locator('tr[data-rule="login"]');
  await until("the fleet shows", async () => (await page.locator("#instances tr").count()) === 3);
  assert.deepEqual(await login.locator(".number").allTextContents(), ["0", "0", "0"]);
  for (let attempt = 0; attempt < 9; attempt++) await logIn(attempt, HTML);
  await until("all instances count", async () => `${await login.locator(".number").allTextContents()}` === "5,4,0");
  await page.locator("#chart .line.denied").waitFor({ state: "attached" });

  await page.locator("#refused").getByRole("button", { name: /Eve/ }).click();
  await page.locator("#standing").getByText("At its limit").waitFor();
  assert.match(await page.locator("#refused").innerText(), /<img src=x .*<b>Eve<\/b>/);
  await page.getByRole("button", { name: "Reset" }).click();
  await page.locator("#standing").getByText("5 of 5 left").waitFor();
  await page.locator("#changes").getByText("<b>Eve</b>").waitFor();
  assert.equal(await page.locator("main img, #toast img").count(), 0);
  assert.equal(await page.evaluate("window.ran"), undefined);
  await until("the reset shows", async () => (await logIn(2, HTML)).allowed);
  await page.getByRole("button", { name: "Ban", exact: true }).click();
  await until("the ban arrives", async () => (await logIn(1, HTML)).retry_after_ms > 3_000_000);

  // By keyboard, whose place must survive the refresh.
  await login.getByRole("button", { name: "enforce" }).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await login.getByRole("button", { name: "shadow", pressed: true }).waitFor();
  assert.equal(await page.evaluate("document.activeElement.dataset.focus"), "login shadow");
  await until("another instance follows", async () => (await logIn(2, HTML)).allowed);
  await login.getByRole("button", { name: "Undo" }).click();
  await until("it is enforced again", async () => !(await logIn(2, HTML)).allowed);

  if (process.env.SCREENSHOTS) await photograph(page, process.env.SCREENSHOTS);
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Roll back to 1" }).click();
  await page.locator('tr[data-rule="search"]').waitFor({ state: "detached" });
  assert.doesNotMatch(await page.content(), /hush/);
  assert.deepEqual(errors, []);
}

async function photograph(page, folder) {
  const stop = new AbortController();
  const load = traffic(stop.signal);
  await sleep(62_000);
  await page.locator("#refused").getByRole("button", { name: /acme/ }).click();
  await page.locator("#standing").getByText("acme").waitFor();
  await page.evaluate("document.activeElement.blur(), scrollTo(0, 0)");
  for (const [name, colorScheme, width] of [["light", "light", 1280], ["dark", "dark", 1280], ["narrow", "light", 420]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
  }
  stop.abort();
  await load;
}

async function main() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    await operate(await browser.newPage({ viewport: { width: 1280, height: 900 } }));
  } finally {
    await browser.close();
  }
}

void main();
