// The toLocale* methods, as Node has them with en-US as its default. Anything else is refused.
({ refuse }) => {
  const { toLowerCase, toUpperCase } = String.prototype;

  function requireLocale(method, locales, served) {
    const locale = Array.isArray(locales) ? locales[0] : locales;
    if (locale !== undefined && !served.test(locale)) {
      refuse(`${method} does not have the locale "${locale}" in the sandbox`);
    }
  }

  // `served` maps the name of each option to the values that it may have.
  function requireOptions(method, options, served) {
    for (const [name, value] of Object.entries(options)) {
      if (value !== undefined && !served[name]?.includes(value)) {
        refuse(`${method} does not have the option ${name}: ${String(value)} in the sandbox`);
      }
    }
  }

  const WITHOUT_OWN_CASING = /^(?!(az|el|hy|lt|tr)\b)[a-z]{2}(-[a-z]{2})?$/i;
  const casing = (method, convert) => (text, locales) => {
    requireLocale(method, locales, WITHOUT_OWN_CASING);
    return convert.call(text);
  };

  // Rounds the number's shortest decimal form, halves away from zero.
  function scaled(magnitude, places) {
    if (typeof magnitude === "bigint") return magnitude * 10n ** BigInt(places);
    const [mantissa, exponent] = magnitude.toExponential().split("e");
    const digits = mantissa.replace(".", "");
    const shift = Number(exponent) - (digits.length - 1) + places;
    const unit = 10n ** BigInt(Math.abs(shift));
    return shift >= 0 ? BigInt(digits) * unit : (BigInt(digits) + unit / 2n) / unit;
  }

  const PLACES = Array.from({ length: 21 }, (_, count) => count);
  const NUMBER_OPTIONS = {
    style: ["decimal", "percent", "currency"],
    currency: ["USD", "EUR", "GBP"],
    minimumFractionDigits: PLACES,
    maximumFractionDigits: PLACES,
    useGrouping: [true, false],
  };
  const DEFAULT_PLACES = { decimal: [0, 3], percent: [0, 0], currency: [2, 2] };
  const CURRENCY_SIGNS = { USD: "$", EUR: "€", GBP: "£" };

  function toLocaleString(boxed, locales, options = {}) {
    requireLocale("toLocaleString", locales, /^en(-US)?$/i);
    requireOptions("toLocaleString", options, NUMBER_OPTIONS);
    const { style = "decimal", currency, useGrouping = true } = options;
    const [fewest, most] = DEFAULT_PLACES[style];
    const min =
      options.minimumFractionDigits ?? Math.min(fewest, options.maximumFractionDigits ?? 20);
    const max = options.maximumFractionDigits ?? Math.max(most, min);
    if (style === "currency" && !currency) throw new TypeError("Currency code is required.");
    if (min > max) throw new RangeError("maximumFractionDigits value is out of range.");

    const value = boxed.valueOf();
    const negative = value < 0 || Object.is(value, -0);
    const magnitude = negative ? -value : value;
    let text = magnitude === Infinity ? "∞" : "NaN";
    if (typeof value === "bigint" || Number.isFinite(value)) {
      const places = style === "percent" ? max + 2 : max;
      const digits = String(scaled(magnitude, places)).padStart(max + 1, "0");
      const whole = digits.slice(0, digits.length - max);
      const fraction = digits.slice(whole.length).replace(/0+$/, "").padEnd(min, "0");
      text = useGrouping ? whole.replace(/\B(?=(\d{3})+$)/g, ",") : whole;
      if (fraction) text += `.${fraction}`;
    }
    const sign = style === "currency" ? CURRENCY_SIGNS[currency] : "";
    return `${negative ? "-" : ""}${sign}${text}${style === "percent" ? "%" : ""}`;
  }

  return {
    requireLocale,
    requireOptions,
    toLocaleString,
    toLocaleLowerCase: casing("toLocaleLowerCase", toLowerCase),
    toLocaleUpperCase: casing("toLocaleUpperCase", toUpperCase),
  };
};
