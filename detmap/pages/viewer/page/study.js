// What never changes while the viewer runs, and the words for it.
import { ask } from "./address.js";

export const study = await ask("study");
export const skeletons = new Map(study.skeletons);

export const OUTCOMES = {
  error: "Any error",
  false: "False positive",
  class: "Wrong class",
  localisation: "Poor localisation",
  both: "Both class and localisation",
  duplicate: "Duplicate",
  background: "Background",
  missed: "Missed",
  unexplained: "Missed, with no detection",
  hit: "True positive",
  ignored: "Ignored",
};
export const CHANGES = {
  worse: "Images that got worse",
  better: "Images that got better",
  broken: "Newly broken boxes",
  fixed: "Fixed boxes",
};
export const outcomeOf = (mark) => (["found", "below"].includes(mark.layer) ? Drawing.LAYERS[mark.layer].name : OUTCOMES[mark.outcome]);
