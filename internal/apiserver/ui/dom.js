// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/**
 * @typedef {Node | string | number | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Gives parent these children, but changes only what differs, so that focus, selection and scrolling stay.
 * Elements are matched by data-key, or else in order. Listeners are not carried over.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function show(parent, ...children) {
  matchChildren(parent, h("div", {}, ...children));
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? ""}` : node.nodeName;
}

/**
 * @param {Node} parent
 * @param {Node} model
 */
function matchChildren(parent, model) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const alike = spare.get(identity(node)) ?? [];
    alike.push(node);
    spare.set(identity(node), alike);
  }
  const wanted = [...model.childNodes].map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old) match(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) parent.removeChild(node);

  let next = parent.firstChild;
  for (const node of wanted) {
    // A node that is moved loses focus and selection, so those before it give way instead.
    if (node !== next && node.parentNode === parent && inUse(node)) {
      while (next && next !== node) {
        const obstacle = next;
        next = next.nextSibling;
        obstacle.remove();
      }
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function match(node, model) {
  if (node instanceof Element && model instanceof Element) {
    for (const name of node.getAttributeNames()) {
      if (!model.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    matchChildren(node, model);
  } else if (node instanceof Text && model instanceof Text && node.data !== model.data) {
    if (model.data.startsWith(node.data)) node.appendData(model.data.slice(node.length));
    else if (!selected(node)) node.data = model.data;
  }
}

/** @param {Node} node */
function selected(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.getRangeAt(0).intersectsNode(node);
}

/** @param {Node} node */
function inUse(node) {
  return node.contains(document.activeElement) || selected(node);
}

/**
 * Makes a change, and stays at the end of a box that was scrolled there.
 * @param {Element} box
 * @param {() => void} change
 */
export function keepAtEnd(box, change) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  change();
  if (atEnd && !selected(box)) box.scrollTop = box.scrollHeight;
}
