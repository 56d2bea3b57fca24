// A view's search field. Each view has a search of its own.
import { el, focusGraph, onKeys } from "./dom.js";
import { onChange, option, update } from "./state.js";

/**
 * @param {string} key Of its option.
 * @param {string} placeholder
 * @param {(search: string) => Record<string, string>} [more] Further options that follow from it.
 * @param {(event: KeyboardEvent) => void} [onEnter]
 */
export function searchField(key, placeholder, more = () => ({}), onEnter = focusGraph) {
  const field = el("input", {
    type: "search",
    placeholder: `${placeholder}  /`,
    "aria-label": "Search",
    spellcheck: "false",
  });

  field.addEventListener("input", () =>
    update({ options: { [key]: field.value, ...more(field.value) } }, true),
  );
  onChange(() => {
    field.value = option(key);
  });
  onKeys(field, {
    Enter: onEnter,
    Escape: () => {
      update({ options: { [key]: "" } });
      focusGraph();
    },
  });
  return field;
}
