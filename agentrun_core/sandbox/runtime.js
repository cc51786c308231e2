// Runs one job in a new context. The value of this script is its entry point.
(() => {
  "use strict";
  const { ask } = globalThis;
  const { parse, stringify } = JSON;
  const { defineProperty, hasOwn, keys } = Object;
  const { isFinite, isInteger, isSafeInteger } = Number;
  const compile = Function;

  const HIDDEN =
    "require,module,exports,process,global,globalThis,__dirname,__filename,fetch," +
    "XMLHttpRequest,Function,Buffer,setTimeout,setInterval,setImmediate,queueMicrotask," +
    "Promise,Date";
  delete globalThis.ask;

  const evaluate = (source) => compile(HIDDEN, `"use strict"; return (${source});`)();

  function functionOf(source) {
    const fn = evaluate(source);
    if (typeof fn !== "function") {
      throw new TypeError(`the code should be a function, such as s => ({}), not ${typeof fn}`);
    }
    if (fn[Symbol.toStringTag]?.startsWith("Async")) {
      throw new TypeError("the function should not be async");
    }
    return fn;
  }

  // Numbers that a double or its text would change cross as marked strings.
  const MARK = `exact${Math.random()}:`;
  let marked = false;
  let writing = false;
  const mark = (digits) => ((marked = true), MARK + digits);

  function plain(key, value) {
    const type = typeof value;
    if (type === "number") {
      if (!isFinite(value)) throw new TypeError(`"${key}" is ${value}, which state cannot hold`);
      return isInteger(value) && !isSafeInteger(value) ? mark(value.toExponential()) : value;
    }
    if (type === "string" || type === "boolean" || value == null) return value;
    const tag = type === "object" ? value[Symbol.toStringTag] : type;
    if (tag || value instanceof RegExp) {
      throw new TypeError(`"${key}" is a ${tag ?? "RegExp"}, which state cannot hold`);
    }
    return value;
  }

  function write(value) {
    writing = true;
    const text = stringify(value, plain);
    writing = false;
    return marked && text ? text.replace(RegExp(`"${MARK}([^"]+)"`, "g"), "$1") : text;
  }

  const own = (value) => ({ value, writable: true, enumerable: true, configurable: true });

  // Integers beyond 2^53 pass through untouched, and fail only the code that reads them.
  function guardInteger(root, path, digits) {
    const holder = path.slice(0, -1).reduce((value, key) => value[key], root);
    const key = path.at(-1);
    defineProperty(holder, key, {
      get() {
        if (writing) return mark(digits);
        throw new RangeError(`${path.join(".")} is beyond 2^53, so JavaScript would round it`);
      },
      set: (value) => void defineProperty(holder, key, own(value)),
    });
  }

  // The state, whose keys are fetched from the parent as the code touches them.
  function lazyState() {
    const held = {};
    const fetched = new Map();
    let stored;

    function fetch(key) {
      if (typeof key !== "string" || fetched.has(key)) return;
      const reply = ask("k" + stringify(key));
      const [text, integers] = reply.split("\t");
      fetched.set(key, text);
      if (text) defineProperty(held, key, own(parse(text)));
      if (integers) for (const [path, digits] of parse(integers)) guardInteger(held, path, digits);
    }

    const storedKeys = () => (stored ??= new Set(parse(ask("n"))));
    const traps = {
      ownKeys() {
        const ordered = Object.create(null);
        for (const key of storedKeys()) if (!fetched.has(key) || hasOwn(held, key)) ordered[key] = 0;
        for (const key of Reflect.ownKeys(held)) ordered[key] = 0;
        return Reflect.ownKeys(ordered);
      },
      getOwnPropertyDescriptor(_, key) {
        if (!fetched.has(key) && storedKeys().has(key)) {
          const set = (value) => void (state[key] = value);
          return { get: () => state[key], set, enumerable: true, configurable: true };
        }
        return Reflect.getOwnPropertyDescriptor(held, key);
      },
      preventExtensions: () => (storedKeys().forEach(fetch), Reflect.preventExtensions(held)),
      get: (_, key) => (fetch(key), held[key]),
      set: (_, key, value) => (fetch(key), Reflect.set(held, key, value)),
    };
    for (const trap of ["has", "defineProperty", "deleteProperty"]) {
      traps[trap] = (_, key, more) => (fetch(key), Reflect[trap](held, key, more));
    }
    const state = new Proxy(held, traps);

    // What the code changed in place: new texts, and undefined for a key that is gone.
    function changes() {
      const changed = [];
      for (const [key, before] of fetched) {
        writing = true;
        const value = hasOwn(held, key) ? held[key] : undefined;
        if (stringify(value) === (before || undefined) && before !== "null") continue;
        const after = write(value);
        if (after !== before && (!before || after !== write(parse(before)))) {
          changed.push([key, after]);
        }
      }
      return changed;
    }
    return { state, changes };
  }

  const patchText = (entries) =>
    `[${entries.map(([key, text]) => `[${stringify(key)}${text ? "," + text : ""}]`).join()}]`;

  const jobs = {
    check: ({ source }) => (functionOf(source), "{}"),

    run({ source, key, merge }) {
      const { state, changes } = lazyState();
      const context = { get sop() { return parse(ask("s")); } };
      const result = functionOf(source)(state, context);
      if (result !== state && typeof result?.then === "function") {
        throw new TypeError("the function returned a promise, and should be synchronous");
      }
      const isObject = typeof result === "object" && result !== null && !Array.isArray(result);
      let returned = [];
      if (!merge || !isObject) returned = [[key, result]];
      else if (result !== state) returned = keys(plain(key, result)).map((k) => [k, result[k]]);
      else if ("$host" in state) returned = [["$host", null]];
      const written = returned.map(([name, value]) => [name, (plain(name, value), write(value))]);
      return `{"changes":${patchText([...changes(), ...written])}}`;
    },
  };

  return (text) => {
    const job = parse(text);
    try {
      return jobs[job.do](job);
    } catch (error) {
      if (error === null) throw error; // how the engine reports that memory ran out
      const name = error instanceof Error && error.name !== "Error" ? `${error.name}: ` : "";
      return stringify({ fault: name + String(error?.message ?? error).slice(0, 2000) });
    }
  };
})();
