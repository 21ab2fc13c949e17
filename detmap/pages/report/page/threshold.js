"use strict";
// Choosing a confidence among a model's points, by the rules of analysis/thresholds/goals.py.
const Threshold = (() => {
  // A place past the last point keeps nothing.
  function figures({ hits, kept, objects }, at) {
    const [tp, all] = [hits[at] ?? 0, kept[at] ?? 0];
    return { precision: all ? tp / all : null, recall: tp / objects, f1: (2 * tp) / (all + objects), tp, fp: all - tp, fn: objects - tp };
  }

  function placeOf({ confidence }, level) {
    const at = confidence.findIndex((own) => own >= level);
    return at < 0 ? confidence.length : at;
  }

  // The best point that meets the targets, or else the closest. A target may be null.
  function meeting(slider, minPrecision, minRecall) {
    const merit = minRecall === null ? "recall" : minPrecision === null ? "precision" : "f1";
    const shortfall = (value, target) => (target === null ? 0 : Math.max(target - value, 0) / (target || 1));
    let best = { at: 0, miss: Infinity };
    slider.kept.forEach((kept, at) => {
      const own = figures(slider, at);
      const point = { at, miss: Math.max(shortfall(own.precision, minPrecision), shortfall(own.recall, minRecall)), merit: own[merit], f1: own.f1 };
      if (kept && (best.miss - point.miss || point.merit - best.merit || point.f1 - best.f1) >= 0) best = point;
    });
    return { level: slider.confidence[best.at], met: best.miss === 0 };
  }

  return { figures, placeOf, meeting };
})();
