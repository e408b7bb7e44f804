// node refund.mjs CHROMIUM URL, in the built example. It leaves its screenshots there.
import { deepEqual } from "node:assert/strict";
import { chromium } from "playwright-core";

const [, , executablePath, url] = process.argv;
const MARKUP = '<img src=x onerror="window.ran=1"><b>cracked</b>';

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const context = await browser.newContext({ viewport: { width: 1000, height: 640 }, deviceScaleFactor: 1.5 });
const errors = [];
context.on("weberror", (each) => errors.push(each.error().message));

async function open(view) {
  const page = await context.newPage();
  await page.goto(`${url}/?view=${view}`);
  return page;
}

const button = (page, name) => page.getByRole("button", { name, exact: true });
const card = (page, name) => page.getByRole("article", { name });
const cards = (page) => page.getByRole("article").evaluateAll((all) => all.map((each) => each.ariaLabel));

async function say(page, text) {
  await page.getByLabel("Write a message").fill(text);
  await button(page, "Send").click();
}

try {
  const customer = await open("customer");
  await say(customer, "Please refund order 7.");
  await card(customer, "ask_customer: Waiting for you").waitFor();
  await customer.screenshot({ path: "question.png" });

  // The offline model repeats the answer, in the refund's reason and in its own last words.
  await customer.getByLabel("Or in your own words").fill(MARKUP);
  await button(customer, "Answer").click();
  await card(customer, "refund: Waiting for a manager").waitFor();
  await customer.reload();
  await card(customer, "refund: Waiting for a manager").waitFor();
  deepEqual(await cards(customer), ["lookup_order: Done", "ask_customer: Done", "refund: Waiting for a manager"]);

  const manager = await open("manager");
  await card(manager, "refund: Needs approval").waitFor();
  deepEqual(await manager.locator("blockquote").allTextContents(), [MARKUP]);
  deepEqual(await manager.locator("main img, main b").count(), 0);
  await button(manager, "Approve").dblclick();
  await manager.getByText("No refund is waiting.").waitFor();

  for (const step of ["live", "reloaded"]) {
    await customer.locator(".answer").waitFor();
    deepEqual(await cards(customer), ["lookup_order: Done", "ask_customer: Done", "refund: Done"], step);
    deepEqual(await customer.locator(".answer").allTextContents(), [
      `Done: $49.90 is on its way back to you. I have noted “${MARKUP}” for the warehouse.`,
    ]);
    deepEqual([await customer.locator("main img, main b").count(), await customer.evaluate("window.ran")], [0, undefined]);
    await customer.screenshot({ path: "done.png" });
    await customer.reload();
  }
  await say(customer, "And order 7 again?");
  await customer.getByText("That order has already been refunded.").waitFor();

  const both = await open("");
  await say(both, "I would like a refund for order 8.");
  await button(both, "It arrived cracked").click();
  await card(both, "refund: Waiting for a manager").waitFor();
  await card(both, "refund: Needs approval").waitFor();
  await both.screenshot({ path: "help-desk.png" });
  await button(both, "Decline").click();
  await card(both, "refund: Declined").waitFor();
  await both.getByText("Sorry, I could not refund that order.").waitFor();

  deepEqual(errors, []);
  console.log("passed");
} finally {
  await browser.close();
}
