// The globals of Node that the engine lacks. Each one works as it does there, or is refused by name.
({ ask, library, own, refuse, write }) => {
  const unavailable = (name) => refuse(`${name} is not available in the sandbox`);

  const only = (name, members) =>
    new Proxy(members, {
      get: (_, key) =>
        typeof key === "symbol" || key in members ? members[key] : unavailable(`${name}.${key}`),
    });

  function shown(value) {
    try {
      return typeof value === "object" && !(value instanceof Error)
        ? write("", value)
        : String(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  }
  const log = (...values) =>
    void ask("l" + JSON.stringify(values.map(shown).join(" ").slice(0, 2000)));

  class TextEncoder {
    get encoding() {
      return "utf-8";
    }
    encode(text = "") {
      const bytes = unescape(encodeURIComponent(`${text}`.toWellFormed()));
      return Uint8Array.from(bytes, (byte) => byte.charCodeAt(0));
    }
    encodeInto() {
      unavailable("TextEncoder.encodeInto");
    }
  }

  const provided = {
    console: () => only("console", { debug: log, error: log, info: log, log, warn: log }),
    Intl: () => only("Intl", { Collator: library("collation").Collator }),
    structuredClone: () => library("clone"),
    TextEncoder: () => TextEncoder,
  };

  return {
    define(names) {
      for (const name of names) {
        const set = (value) => (Object.defineProperty(globalThis, name, own(value)), value);
        const get = () => set(provided[name]?.() ?? unavailable(name));
        Object.defineProperty(globalThis, name, { get, set, configurable: true });
      }
    },
  };
};
