// Builds and updates elements. Nothing here parses markup, so user data cannot inject HTML.

const SVG_TAGS = new Set(["svg", "path", "line"]);

/**
 * Creates an element from "tag.class.class". A plain object before the children holds its
 * attributes. Omits null and false attributes and children.
 */
export function h(selector, ...children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  const isPresent = (value) => value !== null && value !== undefined && value !== false;
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** Patches `current` in place to match `desired`, which preserves focus and text selection. */
export function update(current, desired) {
  if (current.nodeName !== desired.nodeName) return current.replaceWith(desired);
  if (current.nodeType === Node.TEXT_NODE) {
    if (current.data !== desired.data) current.data = desired.data;
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!desired.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of desired.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  const children = [...desired.childNodes];
  while (current.childNodes.length > children.length) current.lastChild.remove();
  children.forEach((child, index) => {
    if (index < current.childNodes.length) update(current.childNodes[index], child);
    else current.append(child);
  });
}
