// Integers beyond 2^53 pass through untouched, and fail only the code that reads them.
(runtime) => {
  const { own, refuse } = runtime;

  function guard(root, path, digits) {
    const holder = path.slice(0, -1).reduce((value, key) => value[key], root);
    const key = path.at(-1);
    Object.defineProperty(holder, key, {
      get() {
        if (runtime.writing) return JSON.rawJSON(digits);
        refuse(`${path.join(".")} is beyond 2^53, so JavaScript would round it; use a string`);
      },
      set: (value) => void Object.defineProperty(holder, key, own(value)),
    });
  }

  return {
    read(holder, key, text) {
      const [value, integers] = JSON.parse(text.slice(1));
      Object.defineProperty(holder, key, own(value));
      for (const [path, digits] of integers) guard(holder, [key, ...path], digits);
    },
  };
};
