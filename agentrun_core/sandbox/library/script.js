// Runs an executor's script, whose tool calls are made by the parent.
({ ask, fault, read, unlessRefused, write }) => {
  const AT_ONCE = 16;
  const calls = [];
  const failures = new Map();
  let sent = 0;
  let answered = 0;
  let finish;

  const tool =
    (name) =>
    (args = {}) =>
      new Promise((resolve, reject) => {
        if (typeof args !== "object" || args === null || Array.isArray(args)) {
          throw new TypeError(`tools.${name} takes one object of arguments`);
        }
        const text = `[${calls.length},${JSON.stringify(name)},${write("arguments", args)}]`;
        calls.push({ name, text, resolve, reject });
      });

  // A name that was not granted is still sent, so that the host refuses it and records that.
  const toolsNamed = (names) =>
    new Proxy(Object.fromEntries(names.map((name) => [name, tool(name)])), {
      get: (granted, name) =>
        typeof name !== "string" || name in granted || name === "then" ? granted[name] : tool(name),
    });

  function exchange() {
    const starting = calls.slice(sent, answered + AT_ONCE).map((call) => call.text);
    sent += starting.length;
    const { id, value, error } = JSON.parse(ask(`t[${starting}]`));
    const { name, resolve, reject } = calls[id];
    calls[id] = null;
    answered += 1;
    if (!error) return resolve(read({}, name, value)[name]);
    const failure = Object.assign(new Error(error.message), { code: error.code });
    failures.set(failure, id);
    reject(failure);
  }

  // Called whenever the script can go no further. Gives the reply, or "" after a tool's answer.
  function advance() {
    try {
      if (answered < calls.length) return (exchange(), "");
      if (!finish) throw new Error("the script waits for a promise that nothing will settle");
      return unlessRefused(finish());
    } catch (error) {
      return fault(error);
    }
  }

  return {
    start(script, { tools, input }) {
      const failed = (error) =>
        failures.has(error) ? `{"failed":${failures.get(error)}}` : fault(error);
      script(toolsNamed(tools), read({}, "input", input).input).then(
        (value) => (finish = () => `{"value":${write("result", value) ?? null}}`),
        (error) => (finish = () => failed(error)),
      );
      return advance;
    },
  };
};
