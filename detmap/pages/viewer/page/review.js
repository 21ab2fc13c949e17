// The Labels page: a tile for each issue of the audit, to accept or reject.
import { ask, changed, go } from "./address.js";
import { all, byId, counted, decimal, field, isForPage, make, offer, whole } from "./elements.js";
import { pager } from "./gallery.js";

const KINDS = {
  missing: "Missing label",
  wrong_class: "Wrong class",
  misplaced: "Misplaced",
  spurious: "Unsupported label",
  duplicate: "Duplicate",
  two_classes: "Two classes",
  no_size: "No size",
  outside_image: "Outside the image",
  misspelt_class: "Misspelt class",
  rare_class: "Rare class",
};
const DECIDED = { open: "undecided", accept: "accepted", reject: "rejected" };
const KEYS = { a: "accept", r: "reject" };
const undone = []; // each issue that was decided, with what it was before and where it is shown
let saving = Promise.resolve();
let pages = { page: 1, pages: 1 };
let effectsAsked = 0;

function showDecision(tile, decision) {
  tile.dataset.decision = decision ?? "";
  for (const button of all("[data-choice]", tile)) button.ariaPressed = String(button.dataset.choice === decision);
}

function showProgress({ accept, reject, open }) {
  byId("progress")?.replaceChildren(`${whole(accept)} accepted, ${whole(reject)} rejected, ${whole(open)} undecided.`);
  if (byId("undo")) byId("undo").disabled = !undone.length;
}

async function showEffect(part) {
  const turn = ++effectsAsked;
  part.ariaBusy = "true";
  const line = ({ name, metric, now, fixed }) =>
    make("p", {}, make("strong", {}, name), `: ${metric} `, make("b", {}, decimal(now)), " now, and ", make("b", {}, decimal(fixed)), " with the accepted fixes.");
  const lines = await ask("effect").then((rows) => rows.map(line), (error) => [error.message]);
  if (turn !== effectsAsked) return;
  part.replaceChildren(...lines);
  part.ariaBusy = "false";
}

// Keys can outrun the server, so the decisions are sent in turn. One that fails is shown as it was.
function save(issue, decision, before) {
  const show = (own) => byId(`issue-${issue}`) && showDecision(byId(`issue-${issue}`), own);
  show(decision);
  if (byId("effect")) byId("effect").ariaBusy = "true";
  const sent = saving.then(async () => {
    try {
      showProgress(await ask("decision", { issue, decision }, "POST"));
    } catch (error) {
      show(before);
      Object.assign(byId("problem"), { hidden: false, textContent: `That decision was not saved: ${error.message}` });
    }
    if (saving === sent && byId("effect")) showEffect(byId("effect"));
  });
  saving = sent;
}

function decide(tile, choice) {
  const issue = Number(tile.dataset.issue);
  const before = tile.dataset.decision || null;
  undone.push({ issue, before, address: location.hash });
  save(issue, choice, before);
}

function undo() {
  const last = undone.pop();
  if (!last) return;
  save(last.issue, last.before, byId(`issue-${last.issue}`)?.dataset.decision);
  if (last.address === location.hash) byId(`issue-${last.issue}`)?.focus();
  else saving.then(() => go(last.address));
}

function step(tile, by) {
  const tiles = all(".issue");
  const next = tiles[tiles.indexOf(tile) + by];
  if (next) next.focus();
  else if (pages.page + by >= 1 && pages.page + by <= pages.pages) {
    // Under the filter "undecided", the next issues have moved up to this page.
    const stays = by > 0 && location.hash.includes("decided=open") && tiles.some((own) => own.dataset.decision);
    saving.then(() => go(changed({ page: stays ? pages.page : pages.page + by })));
  }
}

addEventListener("keydown", (event) => {
  if (document.body.dataset.screen !== "labels" || !isForPage(event)) return;
  const key = event.key.toLowerCase();
  const tile = document.activeElement.closest(".issue");
  const by = { arrowleft: -1, arrowright: 1 }[key];
  if (key === "u") undo();
  else if (!tile && (by || KEYS[key])) all(".issue")[0]?.focus();
  else if (KEYS[key]) {
    decide(tile, KEYS[key]);
    step(tile, 1);
  } else if (by) step(tile, by);
  else return;
  event.preventDefault();
});

function tileOf(scene) {
  const title = `${KINDS[scene.kind]}: ${scene.class}`;
  const { element } = new Drawing(scene, scene.marks, { labelled: ["doubted", "suggested", "label", "detected"], mostLabels: 5 });
  const button = (choice, text) =>
    make("button", { type: "button", className: "button", tabIndex: -1, onclick: () => decide(tile, tile.dataset.decision === choice ? null : choice) }, text);
  const buttons = [["accept", "Accept"], ["reject", "Reject"]].map(([choice, text]) => {
    const own = button(choice, text);
    own.dataset.choice = choice;
    return own;
  });
  const tile = make("div", { id: `issue-${scene.issue}`, className: "tile issue", tabIndex: 0, role: "group", ariaLabel: title },
    element,
    make("p", {}, make("strong", {}, title), make("span", { className: "quiet" }, ` Suspicion ${scene.suspicion.toFixed(2)}`)),
    make("p", { className: "why" }, scene.reason),
    make("p", { className: "why" }, `Fix: ${scene.fix}. `, make("a", { href: `#show=images&image=${scene.image}`, tabIndex: -1 }, scene.name)),
    make("div", { className: "choices" }, buttons),
  );
  tile.dataset.issue = scene.issue;
  showDecision(tile, scene.decision);
  return tile;
}

function filters(view, { kinds, classes }) {
  const choice = (key, name, choices) => {
    const select = make("select", { id: `review-${key}`, onchange: () => go(changed({ [key]: select.value })) });
    offer(select, [["", "any"], ...choices], view[key]);
    return field(name, select);
  };
  return make("div", { className: "fields" },
    choice("kind", "Kind", Object.entries(kinds).map(([kind, count]) => [kind, `${KINDS[kind]} (${whole(count)})`])),
    choice("class", "Class", classes.map((name) => [name, name])),
    choice("decided", "Decision", Object.entries(DECIDED)),
  );
}

function finishing(commands) {
  const advice = commands.length
    ? ["Your decisions are saved as you make them. These write a corrected copy of the labels, and score against it:", make("pre", { id: "commands" }, commands.join("\n"))]
    : ["Your decisions are saved as you make them. detmap fix applies the exported list to a COCO, YOLO or VOC file."];
  return make("details", { id: "finishing" }, make("summary", {}, "When you have finished"), advice);
}

export function review(view, answer) {
  pages = answer;
  const effect = make("div", { id: "effect", ariaLive: "polite" });
  showEffect(effect);
  queueMicrotask(() => showProgress(answer.progress));
  return make("div", {},
    make("div", { className: "verdicts" }, effect, make("p", { id: "progress", ariaLive: "polite" }), finishing(answer.commands)),
    filters(view, answer),
    make("div", { className: "summary" },
      make("h2", { id: "summary" }, counted(answer.issues, "issue")),
      make("span", { className: "quiet keys" }, "A accepts, R rejects, U undoes, ← and → move."),
      make("span", { className: "legend" }, ["doubted", "suggested", "label", "detected"].map(Drawing.key)),
      make("button", { id: "undo", type: "button", className: "button", onclick: undo }, "Undo"),
      make("a", { id: "export", className: "button", href: "api/review.csv", download: "review.csv" }, "Export the list"),
    ),
    answer.tiles.length ? make("div", { className: "tiles issues" }, answer.tiles.map(tileOf)) : make("p", { className: "empty" }, "No issue fits these filters."),
    pager(answer),
  );
}
