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
    ...{ "\xa0": [" ", 1], "‑": ["‐", 1], "…": ["...", 1], "™": ["tm", 8], ς: ["σ", 9], µ: ["μ", 1] },
    ...{ "¹": ["1", 1], "²": ["2", 1], "³": ["3", 1], ª: ["a", 7], º: ["o", 7] },
  };
  const UPPER = 4;

  // One element for each letter, accent or (with `numeric`) run of digits.
  function elementsOf(text, { numeric, ignorePunctuation }) {
    const elements = [];
    let skipping = false;
    function add(letter, variant, upper, more) {
      const rank = RANK.get(letter);
      skipping = ignorePunctuation && rank <= RANK.get("•");
      if (!skipping) elements.push({ rank, accent: 0, variant, upper, ...more });
    }
    function addAccent(mark) {
      if (!skipping) elements.push({ rank: 0, accent: ACCENTS.indexOf(mark) + 1, variant: 0 });
    }
    const parts = numeric ? /[0-9]+|[иИ]\u0306|./gsu : /[иИ]\u0306|./gsu;
    for (const part of text.normalize("NFD").match(parts) ?? []) {
      const letter = part.toLowerCase().normalize("NFC");
      const upper = part !== part.toLowerCase();
      const variant = upper ? UPPER : 0;
      if (numeric && /^[0-9]/.test(part)) add("0", 0, false, { number: BigInt(part) });
      else if (PICTOGRAPH.test(part)) add("😀", 0, false, { unlisted: part });
      else if (LATER_SCRIPT.test(part)) add("字", 0, false, { unlisted: part });
      else if (RANK.has(letter)) add(letter, variant, upper);
      else if (letter in WITH_ACCENT) {
        add(WITH_ACCENT[letter][0], variant, upper);
        addAccent(WITH_ACCENT[letter][1]);
      } else if (letter in LIGATURES) {
        add(LIGATURES[letter][0], variant, upper);
        addAccent("æ");
        add(LIGATURES[letter][1], variant, upper);
      } else if (part in VARIANTS) {
        for (const each of VARIANTS[part][0]) add(each, VARIANTS[part][1], part === "™");
      } else if (ACCENTS.includes(part)) addAccent(part);
      else if (!IGNORED.test(part)) add(part, 0, false, { unlisted: part });
    }
    return elements;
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
      const order = compare(left[i], right[i]);
      if (order) return Math.sign(order);
    }
    return 0;
  }

  function comparer(options) {
    const { sensitivity = "variant", caseFirst } = options;
    const caseOf = (element) => (caseFirst === "upper" ? !element.upper : element.upper);
    const by = (weight) => (a, b) => (a && b ? weight(a) - weight(b) : a ? 1 : -1);
    const byCase = caseFirst === "upper" || caseFirst === "lower" ? 16 : 0;
    const levels = [["letters", byLetter]];
    if (sensitivity === "accent" || sensitivity === "variant") levels.push(["all", by((e) => e.accent)]);
    if (sensitivity === "case") levels.push(["letters", by(caseOf)]);
    if (sensitivity === "variant") levels.push(["letters", by((e) => byCase * caseOf(e) + e.variant)]);

    const keys = new Map(); // a sort meets each string many times
    function keyOf(text) {
      if (!keys.has(text)) {
        const all = elementsOf(text, options);
        keys.set(text, { all, letters: all.filter((element) => element.rank !== 0) });
      }
      return keys.get(text);
    }
    return (left, right) => {
      const [a, b] = [keyOf(`${left}`), keyOf(`${right}`)];
      for (const [part, compare] of levels) {
        const order = firstDifference(a[part], b[part], compare);
        if (order) return order;
      }
      return 0;
    };
  }

  const comparers = new Map();
  function comparerFor(locales, options = {}) {
    const name = JSON.stringify([locales, options]);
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
