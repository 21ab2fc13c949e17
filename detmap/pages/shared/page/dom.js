"use strict";
// Text is only ever added as text, so a name that holds markup stays a name.
const Dom = {
  /** @returns {any} */
  make(tag, properties = {}, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
    return node;
  },
  /** @returns {any} */
  byId: (id) => document.getElementById(id),
  /** @param {ParentNode} part @returns {any[]} */
  all: (selector, part = document) => [...part.querySelectorAll(selector)],
  whole: (count) => count.toLocaleString("en"),
  // The keyboard must reach whatever can be scrolled.
  scrolling: (name, ...children) => Dom.make("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: name }, children),
};
