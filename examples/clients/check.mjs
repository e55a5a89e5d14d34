// Asks `sluicegate serve` before doing work: node check.mjs http://127.0.0.1:8080 alice

import { argv } from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * @typedef {object} Decision
 * @property {boolean} allowed
 * @property {number | null} remaining
 * @property {number | null} retry_after_ms
 * @property {number} delay_ms
 * @property {string} [message]
 */

/**
 * Returns the decision, after any delay that a leaky bucket asks for.
 * @param {string} service
 * @param {Record<string, string>} attributes
 * @param {number} cost
 * @returns {Promise<Decision>}
 */
async function check(service, attributes, cost = 1) {
  const response = await fetch(`${service}/v1/check`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ attributes, cost }),
    signal: AbortSignal.timeout(5000),
  });
  // 429 and 503 are decisions too. Anything else is a mistake in the call.
  if (![200, 429, 503].includes(response.status)) {
    throw new Error(await response.text());
  }
  const decision = /** @type {Decision} */ (await response.json());
  await sleep(decision.delay_ms);
  return decision;
}

const answer = await check(argv[2], { user: argv[3] });
if (answer.allowed) {
  console.log(`allowed, ${answer.remaining} left`);
} else {
  console.log(answer.message ?? `refused, retry in ${answer.retry_after_ms} ms`);
}
