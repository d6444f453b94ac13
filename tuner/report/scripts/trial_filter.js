// Reads the table's filter, such as `STAGES=3,4 time<20 µs and status!=ok`. A trial must meet every term.

/** The units that convert into one another, each with its size. */
const UNITS = [
  { ns: 1e-9, "µs": 1e-6, ms: 1e-3, s: 1 },
  { b: 1, bytes: 1, kb: 1024, kib: 1024, mb: 1024 ** 2, mib: 1024 ** 2 },
  { nj: 1e-9, "µj": 1e-6, mj: 1e-3, j: 1 },
];
const NAME = String.raw`[^\s,<>=!"]+`, OPERATOR = "(?:<=|>=|!=|==?|<|>)", NO_TERM = String.raw`(?!${NAME}\s*[<>=!])`;
const SPACED_UNIT = String.raw`[\d.]+\s+${NO_TERM}(?:[nuµμm]?[sj]|bytes|(?:[km]i?)?b|[w%x×])(?![^\s,])`;
const VALUE = String.raw`(?:"[^"]*")+|${SPACED_UNIT}|[^\s,"]+`;
const VALUES = String.raw`(?:${VALUE})(?:\s*,\s*${NO_TERM}(?!and\s)(?:${VALUE}))*`;
const TERM = new RegExp(String.raw`(${NAME})\s*(${OPERATOR})\s*(${VALUES})?|"[^"]*"?|[^\s,]+`, "gi");
const COMPARE = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

class FilterError extends Error {}

const termFor = (column, text) => `${column.name}=${/[\s,"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text}`;

function columnNamed(columns, name) {
  const found = columns.find((column) => column.name === name) ??
    columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
  if (!found) throw new FilterError(`There is no column '${name}'. Choose from ${columns.map((c) => c.name).join(", ")}.`);
  return found;
}

/** In the column's own unit. It may be given in that, or in another of its kind. */
function numberFor(column, text) {
  const [, digits, given] = /^([-+]?[\d.]*(?:e[-+]?\d+)?)\s*(.*)$/s.exec(text.toLowerCase());
  const unit = given.replace(/^[uμ]/, "µ").replace(/^x$/, "×"), own = (column.unit ?? "").toLowerCase();
  const kind = UNITS.find((sizes) => Object.hasOwn(sizes, own)) ?? {};
  const number = Number(digits) * (!unit || unit === own ? 1 : kind[unit] / kind[own]);
  if (digits && Number.isFinite(number)) return Number(number.toPrecision(15));
  throw new FilterError(`${column.name} is compared with a number${own ? ` in ${column.unit}` : ""}, not with '${text}'.`);
}

const isMet = (study, test) => study.outcome_indices.some((_, trial) => test(trial));

/** A word by itself is searched for in a trial's values, its reason and its labels. */
function wordTest(study, columns, given) {
  if (/^(and|&&?)$/i.test(given)) return () => true;
  if (/^(or|not|\|\|?)$/i.test(given)) {
    throw new FilterError(`A trial must meet every term, so '${given}' cannot join them. Write A=1,2 for either value, and A!=1 for any other.`);
  }
  if (/^[<>=!]/.test(given)) throw new FilterError(`'${given}' needs a column before it, as in time<20.`);
  const word = given.replace(/^"|"$/g, "").toLowerCase(), searched = columns.filter((column) => !column.figure);
  const test = (trial) => [
    ...searched.map((column) => column.text(trial)), study.outcomes[study.outcome_indices[trial]][1], study.roles[trial] ?? "",
  ].some((text) => text.toLowerCase().includes(word));
  if (!isMet(study, test)) throw new FilterError(`No trial has the word '${given}'.`);
  return test;
}

function termTest(study, columns, name, operator, given) {
  const column = columnNamed(columns, name);
  const texts = (given.match(new RegExp(VALUE, "gi")) ?? [])
    .map((text) => text.replace(/^"(.*)"$/, "$1").replaceAll('""', '"'));
  if (!texts.length) return () => true; // It is still being typed.
  const isValue = (text) => (column.figure ? /^[-+.\d]/.test(text) : Number.isFinite(Number(text))) ||
    isMet(study, (trial) => column.text(trial).toLowerCase() === text.toLowerCase());
  // In `A=5, crash` the comma ends the term.
  const words = texts.slice(1).filter((text) => !isValue(text)).map((text) => wordTest(study, columns, text));
  const excludesWord = operator === "!=" && /^\w+$/.test(texts[0]);
  if (!(column.figure || operator in COMPARE || excludesWord || isValue(texts[0]))) {
    throw new FilterError(`No trial has the ${column.name} '${texts[0]}'. Join terms by spaces, as in A=1,2 B>=16.`);
  }
  const test = valuesTest(column, operator, [texts[0], ...texts.slice(1).filter(isValue)]);
  return (trial) => test(trial) && words.every((word) => word(trial));
}

function valuesTest(column, operator, texts) {
  const numberOf = (trial) => (column.figure ? column.order(trial) ?? NaN : Number(column.text(trial)));
  if (operator in COMPARE) {
    const bound = numberFor(column, texts.join(","));
    return (trial) => COMPARE[operator](numberOf(trial), bound);
  }
  const numbers = texts.map((text) => (column.figure ? numberFor(column, text) : Number(text)));
  const wanted = texts.map((text) => text.toLowerCase());
  return (trial) => {
    const text = column.text(trial).toLowerCase(), shown = column.figure ? parseFloat(text.replaceAll(",", "")) : NaN;
    const equal = wanted.includes(text) || numbers.some((number) => number === numberOf(trial) || number === shown);
    return equal !== (operator === "!=");
  };
}

/** Throws a FilterError that says what is wrong. */
function filterOf(study, columns, text) {
  const tests = [...text.matchAll(TERM)].map(([whole, name, operator, given]) =>
    (name ? termTest(study, columns, name, operator, given ?? "") : wordTest(study, columns, whole)));
  return (trial) => tests.every((test) => test(trial));
}
