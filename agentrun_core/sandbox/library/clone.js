// structuredClone
({ own, refuse }) => {
  const ERRORS = { EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
  const BOXES = [Boolean, Number, String, BigInt];

  function uncloneable(value) {
    throw new DOMException(`${String(value)} could not be cloned.`, "DataCloneError");
  }

  // The copy, still without the members that may lead back to the original.
  function shell(value, copy) {
    if (Array.isArray(value)) return new Array(value.length);
    if (Object.getPrototypeOf(value) === Object.prototype) return {};
    if (value instanceof Map) return new Map();
    if (value instanceof Set) return new Set();
    if (value instanceof RegExp) return new RegExp(value.source, value.flags);
    if (value instanceof ArrayBuffer) return value.slice(0);
    if (ArrayBuffer.isView(value)) {
      const type = globalThis[value[Symbol.toStringTag]];
      return new type(copy(value.buffer), value.byteOffset, value.length ?? value.byteLength);
    }
    if (value instanceof Error) return new (ERRORS[value.name] ?? Error)(value.message);
    if (BOXES.some((box) => value instanceof box)) return Object(value.valueOf());
    return value[Symbol.toStringTag] ? uncloneable(value) : {};
  }

  return function structuredClone(root, options) {
    if (!arguments.length) throw new TypeError("structuredClone needs a value");
    if (options?.transfer?.length) refuse("structuredClone cannot transfer in the sandbox");
    const copies = new Map();

    function copy(value) {
      if (typeof value === "function" || typeof value === "symbol") uncloneable(value);
      if (typeof value !== "object" || value === null) return value;
      if (copies.has(value)) return copies.get(value);
      const made = shell(value, copy);
      copies.set(value, made);
      if (made instanceof Map) value.forEach((member, key) => made.set(copy(key), copy(member)));
      else if (made instanceof Set) value.forEach((member) => made.add(copy(member)));
      else if (made instanceof Error && "cause" in value) {
        Object.defineProperty(made, "cause", { ...own(copy(value.cause)), enumerable: false });
      } else if (Array.isArray(made) || Object.getPrototypeOf(made) === Object.prototype) {
        for (const key of Object.keys(value))
          Object.defineProperty(made, key, own(copy(value[key])));
      }
      return made;
    }
    return copy(root);
  };
};
