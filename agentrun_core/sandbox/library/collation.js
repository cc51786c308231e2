// localeCompare and Intl.Collator, in the Unicode root order that Node uses for English.
//
// Strings compare by their letters, then their accents, then their case. Where the answer depends
// on a character that is not in these tables, the comparison is refused.
({ library, refuse }) => {
  const { requireLocale, requireOptions } = library("locale");
  const ROOT_LOCALES = /^(en|de|it|nl|pt|id|fr(?!-CA))(-[a-z]{2})?$/i;
  const OPTIONS = {
    numeric: [true, false],
    sensitivity: ["base", "accent", "case", "variant"],
    caseFirst: ["upper", "lower", "false"],
    ignorePunctuation: [true, false],
    usage: ["sort"],
  };

  // "😀" holds the place of every pictograph, and "字" that of the scripts that come last.
  const ORDER = [
    ..."\t\n\v\f\r _-‐‒–—―,;:!¡?¿.·'‹›\"«»()[]{}§¶@*/\\&#%‰†‡•",
    ..."`´^¯¨¸°©®←→↑↓+±÷×<=>¬|¦~−≤≥😀¤¢$£¥€₹0123456789",
    ..."abcdefghiıjklmnŋopqrstŧuvwxyzþαβγδεζηθικλμνξοπρστυφχψω",
    ..."абвгдђеєжзѕиійјклљмнњопрстћуфхцчџшщъыьэюя字",
  ];
  const RANK = new Map(ORDER.map((character, index) => [character, index + 1]));
  const PICTOGRAPH = /[\u2600-\u2767\u{1f300}-\u{1f64f}\u{1f680}-\u{1f6d7}\u{1f900}-\u{1f9ff}]/u;
  const LATER_SCRIPT = /[א-תا-غف-يぁ-ゖァ-ヺ\u1100-\u11ff\u4e00-\u9fff]/;
  const IGNORED = /[\0-\b\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u200b-\u200f\ufe0f\ufeff]/;
  // The last few stand for the accents that set these characters apart from their plain forms.
  const ACCENTS =
    "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335" +
    "\u0309\u031b\u0323\u0326‘’“”„ðæґ";
  const WITH_ACCENT = {
    ...{ ø: "o\u0338", đ: "d\u0335", ħ: "h\u0335", ł: "l\u0335", ð: "dð", ґ: "гґ" },
    ...{ "‘": "'‘", "’": "'’", "“": '"“', "”": '"”', "„": '"„' },
  };
  const LIGATURES = { æ: "ae", œ: "oe", ß: "ss" };
  // What each variant form is spelt as, and its place among the variants of the same letters.
  const VARIANTS = {
    ...{
      "\xa0": [" ", 1],
      "‑": ["‐", 1],
      "…": ["...", 1],
      "™": ["tm", 8],
      ς: ["σ", 9],
      µ: ["μ", 1],
    },
    ...{ "¹": ["1", 1], "²": ["2", 1], "³": ["3", 1], ª: ["a", 7], º: ["o", 7] },
  };
  const UPPER = 4;
  const LAST_PUNCTUATION = RANK.get("•");

  const letter = (character, more) => ({
    rank: RANK.get(character),
    accent: 0,
    variant: 0,
    upper: false,
    ...more,
  });
  const accent = (mark) => ({ rank: 0, accent: ACCENTS.indexOf(mark) + 1 });

  // The letters and accents that one character, or one run of digits, stands for.
  function spell(part, numeric) {
    const lower = part.toLowerCase().normalize("NFC");
    const cased = part === part.toLowerCase() ? {} : { variant: UPPER, upper: true };
    if (numeric && /^[0-9]/.test(part)) return [letter("0", { number: BigInt(part) })];
    if (PICTOGRAPH.test(part)) return [letter("😀", { unlisted: part })];
    if (LATER_SCRIPT.test(part)) return [letter("字", { unlisted: part })];
    if (RANK.has(lower)) return [letter(lower, cased)];
    if (lower in WITH_ACCENT)
      return [letter(WITH_ACCENT[lower][0], cased), accent(WITH_ACCENT[lower][1])];
    if (lower in LIGATURES) {
      const [first, second] = LIGATURES[lower];
      return [letter(first, cased), accent("æ"), letter(second, cased)];
    }
    if (part in VARIANTS) {
      const [plain, variant] = VARIANTS[part];
      return [...plain].map((each) => letter(each, { variant, upper: part === "™" }));
    }
    if (ACCENTS.includes(part)) return [accent(part)];
    return IGNORED.test(part) ? [] : [letter(part, { unlisted: part })];
  }

  function keyMaker({ numeric, ignorePunctuation }) {
    const parts = numeric ? /[0-9]+|[иИ]\u0306|./gsu : /[иИ]\u0306|./gsu;
    const spelling = remembered((part) => spell(part, numeric));
    return remembered((text) => {
      const all = [];
      let skipping = false;
      for (const part of text.normalize("NFD").match(parts) ?? []) {
        for (const element of spelling(part)) {
          if (element.rank !== 0) skipping = ignorePunctuation && element.rank <= LAST_PUNCTUATION;
          if (!skipping) all.push(element);
        }
      }
      return { all, letters: all.filter((element) => element.rank !== 0) };
    });
  }

  // A sort meets each string, and each character, many times.
  function remembered(compute) {
    const known = new Map();
    return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
  }

  function byLetter(a, b) {
    if (a?.unlisted !== b?.unlisted && (a?.rank === b?.rank || [a, b].some((e) => e && !e.rank))) {
      const code = ((a?.rank ? b : a) ?? b).unlisted.codePointAt(0).toString(16).toUpperCase();
      refuse(`localeCompare does not know the order of U+${code.padStart(4, "0")} in the sandbox`);
    }
    if (!a || !b) return a ? 1 : -1;
    if (a.rank !== b.rank) return a.rank - b.rank;
    return a.number === b.number ? 0 : a.number < b.number ? -1 : 1;
  }

  function firstDifference(left, right, compare) {
    for (let i = 0; i < left.length || i < right.length; i++) {
      const order = left[i] !== right[i] && compare(left[i], right[i]);
      if (order) return Math.sign(order);
    }
    return 0;
  }

  function comparer(options) {
    const { sensitivity = "variant", caseFirst } = options;
    const caseOf = (element) => (caseFirst === "upper" ? !element.upper : element.upper);
    const by = (weight) => (a, b) => (a && b ? weight(a) - weight(b) : a ? 1 : -1);
    const byCase = caseFirst === "upper" || caseFirst === "lower" ? 16 : 0;
    const levels = [{ part: "letters", compare: byLetter }];
    const add = (part, weight) => levels.push({ part, compare: by(weight) });
    if (sensitivity === "accent" || sensitivity === "variant") add("all", (e) => e.accent);
    if (sensitivity === "case") add("letters", caseOf);
    if (sensitivity === "variant") add("letters", (e) => byCase * caseOf(e) + e.variant);

    const keyOf = keyMaker(options);
    return (left, right) => {
      const a = keyOf(`${left}`);
      const b = keyOf(`${right}`);
      for (let level = 0; level < levels.length; level++) {
        const { part, compare } = levels[level];
        const order = firstDifference(a[part], b[part], compare);
        if (order) return order;
      }
      return 0;
    };
  }

  const NO_OPTIONS = {};
  const comparers = new Map();
  function comparerFor(locales, options = NO_OPTIONS) {
    const name =
      locales === undefined && options === NO_OPTIONS ? "" : JSON.stringify([locales, options]);
    if (!comparers.has(name)) {
      requireLocale("localeCompare", locales, ROOT_LOCALES);
      requireOptions("localeCompare", options, OPTIONS);
      comparers.set(name, comparer({ ...options }));
    }
    return comparers.get(name);
  }

  return {
    localeCompare: (text, other, locales, options) => comparerFor(locales, options)(text, other),
    Collator: function Collator(locales, options) {
      const resolvedOptions = () => refuse("resolvedOptions is not available in the sandbox");
      return { compare: comparerFor(locales, options), resolvedOptions };
    },
  };
};
