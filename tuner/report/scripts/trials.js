// The table of trials. All of them are sorted and filtered, and only the first rows are made.

const FIRST_ROWS = 10, MORE_ROWS = 100;
const filterField = find("#trials input"), moreButton = find("#trials .more");

function commandOf(study, trial) {
  return [study.command, ...study.parameters.map((p) => p.words[p.indices[trial]]).filter(Boolean)].join(" ");
}

/** Trials without a value come last either way, and the faster comes first among equals. */
function sortedTrials(study, trials, column, descending) {
  const orders = range(study.numbers.length).map(column.order), time = (trial) => study.times_ms[trial] ?? Number.MAX_VALUE;
  return trials.sort((one, other) => {
    const a = orders[one], b = orders[other];
    if (a === b) return time(one) - time(other);
    if (a === null || b === null) return a === null ? 1 : -1;
    return (a < b) === descending ? 1 : -1;
  });
}

const detailRow = (...children) =>
  element("tr", { className: "detail" }, element("td", { colSpan: 1000 }, element("div", {}, ...children)));

/** The command is also shown, since a page served over plain HTTP has no clipboard. */
function copyButton(study, trial) {
  let detail;
  const button = element("button", { type: "button", className: "copy", title: "Copy its `tuner run` command" }, "copy");
  button.onclick = async () => {
    const command = commandOf(study, trial), code = element("code", {}, command);
    detail?.remove();
    button.closest("tr").after(detail = detailRow(code));
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "copied";
    } catch {
      button.textContent = "selected";
    }
  };
  return button;
}

const classOf = (column) => (column.parameter ? "parameter" : column.role);

function trialRows(study, trial, columns, narrowTo) {
  const [status, reason] = study.outcomes[study.outcome_indices[trial]], role = study.roles[trial];
  const cells = columns.map((column) => {
    const text = column.text(trial), className = classOf(column);
    if (column.role === "trial") return element("td", { className }, text, role ? element("b", {}, ` ${role}`) : "");
    if (column.figure) return element("td", { className }, text);
    const onclick = () => narrowTo(termFor(column, text));
    const button = element("button", { type: "button", className: "value", title: "Show only these", onclick }, text);
    return element("td", { className }, button);
  });
  if (study.command) cells.splice(1, 0, element("td", {}, copyButton(study, trial)));
  const className = status === "ok" ? (trial === study.winner ? "winner" : "") : "failed";
  return [element("tr", { className }, ...cells), ...(reason ? [detailRow(element("small", {}, reason))] : [])];
}

function headRow(study, columns, sort, sortBy) {
  const cells = columns.map((column) => {
    const button = element("button", { type: "button", title: column.about ?? "", onclick: () => sortBy(column) });
    // A long name may break after an underscore, which lets more columns fit.
    button.append(...column.name.split(/(?<=_)/).flatMap((part) => [part, element("wbr", {})]).slice(0, -1));
    const below = element("small", {}, (column.below ?? column.unit) || "\u00a0");
    const cell = element("th", { className: classOf(column) }, button, below);
    if (column === sort.column) cell.ariaSort = sort.descending ? "descending" : "ascending";
    return cell;
  });
  if (study.command) cells.splice(1, 0, element("th", {}, "run", element("small", {}, "\u00a0")));
  return element("tr", {}, ...cells);
}

function trialLegend(study, columns) {
  const fixed = columns.filter((column) => column.parameter && column.constant && column.order(0) !== null);
  const empty = columns.filter((column) => column.empty).map((column) => column.name);
  return [
    study.gain_over && `Times are the search's, and gain is over the ${study.gain_over[0]} trial.`,
    "Click a heading to sort, or a value to filter.",
    study.numbers.length && fixed.length && `Every trial has ${fixed.map((c) => `${c.name}=${c.text(0)}`).join(" ")}.`,
    empty.length && `Not recorded for this study: ${empty.join(", ")}.`,
    !study.command && "There is no command to run a trial, since the study names no spec file.",
  ].filter(Boolean).join(" ");
}

function showTrials(study) {
  const columns = trialColumns(study), total = study.numbers.length;
  const [, minus, name] = /^(-?)(.*)$/s.exec(fromAddress("sort") ?? "");
  const byObjective = columns.find((column) => column.role === study.objective);
  let sort = { column: columns.find((column) => column.name === name) ?? byObjective, descending: Boolean(minus) };
  let limit = FIRST_ROWS;

  function matching() {
    try {
      return { trials: range(total).filter(filterOf(study, columns, filterField.value)) };
    } catch (error) {
      if (!(error instanceof FilterError)) throw error;
      return { trials: [], wrong: error.message };
    }
  }

  function fill() {
    const { trials, wrong } = matching();
    const shown = sortedTrials(study, trials, sort.column, sort.descending).slice(0, limit);
    const visible = columns.filter((column) =>
      column === sort.column || !(column.constant || (column.parameter && shown.every((t) => column.order(t) === null))));
    find("#trials thead").replaceChildren(headRow(study, visible, sort, sortBy));
    find("#trials tbody").replaceChildren(...shown.flatMap((trial) => trialRows(study, trial, visible, narrowTo)));
    const among = trials.length < total ? `${counted(trials.length)} that match, among ` : "";
    find("#trials .count").textContent = wrong ?? `Showing ${counted(shown.length)} of ${among}${counted(total)}.`;
    find("#trials .count").classList.toggle("wrong", Boolean(wrong));
    moreButton.hidden = shown.length === trials.length;
    moreButton.textContent = `Show ${counted(Math.min(MORE_ROWS, trials.length - shown.length))} more`;
  }

  function sortBy(column) {
    sort = { column, descending: column === sort.column ? !sort.descending : Boolean(column.highFirst) };
    keepInAddress({ sort: `${sort.descending ? "-" : ""}${column.name}` });
    fill();
    find("#trials th[aria-sort] button").focus({ preventScroll: true });
  }

  function narrowTo(term) {
    if (!` ${filterField.value} `.includes(` ${term} `)) filterField.value = `${filterField.value} ${term}`.trim();
    filterField.oninput();
  }

  const example = columns.find((column) => column.parameter && !column.constant);
  filterField.placeholder = `Filter: ${example && total ? `${termFor(example, example.text(0))} ` : ""}gain>1 status=ok`;
  filterField.value = fromAddress("filter") ?? "";
  filterField.oninput = () => {
    limit = FIRST_ROWS;
    fill();
    keepInAddress({ filter: filterField.value });
  };
  moreButton.onclick = () => {
    limit += MORE_ROWS;
    fill();
  };
  find("#trials .legend").textContent = trialLegend(study, columns);
  fill();
}
