// Runs one job in a new context. The value of this script is its entry point.
//
// It is loaded for every job, so what is rarely needed lives in library/. Code may have replaced
// any method of the built-ins, so a result is written with those taken beforehand.
(() => {
  "use strict";
  const { ask, Proxy, RegExp, String, TypeError } = globalThis;
  const { parse, rawJSON, stringify } = JSON;
  const { defineProperty, hasOwn, keys } = Object;
  const { isFinite, isInteger, isSafeInteger } = Number;
  const { isArray } = Array;
  const { join, sort: nativeSort } = Array.prototype;
  const { apply } = Reflect;
  const { toStringTag } = Symbol;
  const evaluate = eval;
  delete globalThis.ask;

  // A refusal fails the job even if the code catches it, since Node would not have thrown.
  let refusal;
  function refuse(message) {
    throw (refusal ??= new Error(message));
  }

  const own = (value) => ({ value, writable: true, enumerable: true, configurable: true });
  const runtime = { ask, fault, library, nativeSort, own, read, refuse, unlessRefused, write };

  const loaded = { __proto__: null };
  function library(name) {
    return (loaded[name] ??= evaluate(`"use strict";${ask("@" + name)}`)(runtime));
  }

  function replace(type, method, from) {
    const value = function (...args) {
      return library(from)[method](this, ...args);
    };
    defineProperty(type.prototype, method, { value, writable: true, configurable: true });
  }
  replace(Array, "sort", "sorting");
  replace(Array, "toSorted", "sorting");
  replace(String, "localeCompare", "collation");
  replace(String, "toLocaleLowerCase", "locale");
  replace(String, "toLocaleUpperCase", "locale");
  replace(Number, "toLocaleString", "locale");
  replace(BigInt, "toLocaleString", "locale");

  // The parent sends a value as its JSON, or as "#" and [its JSON, its integers beyond 2^53].
  function read(holder, key, text) {
    if (text[0] === "#") library("integers").read(holder, key, text);
    else defineProperty(holder, key, own(parse(text)));
    return holder;
  }

  function plain(key, value) {
    const type = typeof value;
    if (type === "number") {
      if (!isFinite(value)) throw new TypeError(`"${key}" is ${value}, which is not JSON`);
      // Written in digits, a large double would pass for an exact integer.
      return isInteger(value) && !isSafeInteger(value) ? rawJSON(value.toExponential()) : value;
    }
    if (type === "string" || type === "boolean" || value == null) return value;
    const tag = type === "object" ? value[toStringTag] : type;
    if (tag || value instanceof RegExp) {
      throw new TypeError(`"${key}" is a ${tag ?? "RegExp"}, which is not JSON`);
    }
    return value;
  }

  // While `runtime.writing` is set, an integer beyond 2^53 reads as its digits.
  function exactly(produce) {
    runtime.writing = true;
    try {
      return produce();
    } finally {
      runtime.writing = false;
    }
  }

  function write(key, value) {
    return exactly(() => stringify(plain(key, value), plain));
  }

  // The state, whose keys are fetched from the parent as the code reads them.
  function lazyState(sent) {
    const held = {};
    const before = { __proto__: null }; // each touched key's text: "" if absent, null if never read
    let stored;

    function fetch(key) {
      if (typeof key !== "string" || key in before) return;
      const text = (before[key] = hasOwn(sent, key) ? sent[key] : ask("k" + stringify(key)));
      if (text) read(held, key, text);
    }

    function overwrite(key) {
      if (typeof key === "string" && !(key in before)) before[key] = null;
    }

    const storedKeys = () => (stored ??= { __proto__: null, ...parse(ask("n")) });
    const isUnread = (key) => !(key in before) && key in storedKeys();
    const state = new Proxy(held, {
      __proto__: null,
      get: (_, key) => (fetch(key), held[key]),
      has: (_, key) => isUnread(key) || key in held,
      set: (_, key, value) => (overwrite(key), Reflect.set(held, key, value)),
      deleteProperty: (_, key) => (overwrite(key), Reflect.deleteProperty(held, key)),
      defineProperty: (_, key, how) => (fetch(key), Reflect.defineProperty(held, key, how)),
      getOwnPropertyDescriptor(_, key) {
        if (!isUnread(key)) return Reflect.getOwnPropertyDescriptor(held, key);
        const set = (value) => (state[key] = value);
        return { get: () => state[key], set, enumerable: true, configurable: true };
      },
      ownKeys() {
        const all = { __proto__: null };
        for (const key in storedKeys()) if (!(key in before) || hasOwn(held, key)) all[key] = 0;
        for (const key of Reflect.ownKeys(held)) all[key] = 0;
        return Reflect.ownKeys(all);
      },
      preventExtensions() {
        for (const key in storedKeys()) fetch(key);
        return Reflect.preventExtensions(held);
      },
    });

    const textIn = (holder, key) => exactly(() => hasOwn(holder, key) && stringify(holder[key]));

    function changesInPlace(change) {
      for (const key in before) {
        const text = before[key];
        const now = textIn(held, key) || "";
        // Python's JSON can differ from JavaScript's for the same value.
        const same = now === text || (text && now === textIn(read({}, key, text), key));
        if (!same)
          change(
            key,
            now &&
              write(
                key,
                exactly(() => held[key]),
              ),
          );
      }
    }

    function unread() {
      const names = [];
      for (const key in sent) if (typeof before[key] !== "string") names[names.length] = key;
      return names;
    }
    return { state, changesInPlace, unread };
  }

  function functionOf(program) {
    const fn = program();
    if (typeof fn !== "function") {
      throw new TypeError(`the code should be a function, such as s => ({}), not ${typeof fn}`);
    }
    if (fn[toStringTag]?.startsWith("Async"))
      throw new TypeError("the function should not be async");
    return fn;
  }

  function transform(program, { key, merge, sent }) {
    const { state, changesInPlace, unread } = lazyState({ __proto__: null, ...sent });
    let sop;
    const context = {
      get sop() {
        return (sop ??= parse(ask("s")));
      },
    };
    const result = functionOf(program)(state, context);
    if (result !== state && typeof result?.then === "function") {
      throw new TypeError("the function returned a promise, and should be synchronous");
    }
    const changes = [];
    const change = (name, text) =>
      (changes[changes.length] = `[${stringify(name)}${text ? "," + text : ""}]`);
    changesInPlace(change);
    if (!merge || typeof result !== "object" || result === null || isArray(result)) {
      change(key, write(key, result));
    } else if (result !== state) {
      const names = keys(plain(key, result));
      for (let i = 0; i < names.length; i++) {
        change(
          names[i],
          write(
            names[i],
            exactly(() => result[names[i]]),
          ),
        );
      }
    } else if ("$host" in state) {
      change("$host");
    }
    return `{"changes":[${apply(join, changes, [])}],"unread":${stringify(unread())}}`;
  }

  function fault(thrown) {
    if (thrown === null) throw thrown; // how the engine says that no memory was left for an error
    const error = refusal ?? thrown;
    const name = error instanceof Error && error.name !== "Error" ? `${error.name}: ` : "";
    const isRecord = typeof error === "object" && error.message === undefined;
    const message = isRecord ? stringify(error) : String(error?.message ?? error) || "(no message)";
    return ask("!" + stringify(name + message.slice(0, 2000)), String(error?.stack).toWellFormed());
  }

  function unlessRefused(reply) {
    return refusal ? fault(refusal) : reply;
  }

  return (kind, program, globals, job) => {
    try {
      if (globals) library("globals").define(globals.split(" "));
      if (kind === "script") return library("script").start(program(), parse(job));
      if (kind === "check") return (functionOf(program), "{}");
      return unlessRefused(transform(program, parse(job)));
    } catch (error) {
      return fault(error);
    }
  };
})();
