// The bars of each parameter's importance. They are plain HTML, in which a long name wraps.

function showImportance(study) {
  const shares = study.importance, rest = Math.max(shares.reduce((left, [, share]) => left - share, 1), 0);
  const rows = shares.length ? [...shares, [element("i", {}, "interactions and noise"), rest]] : [];
  const largest = most(rows.map(([, share]) => share));
  const together = study.confounded.map((names) =>
    ` These trials cannot tell ${names.join(" and ")} apart, since they changed together: any of them may deserve the sum.`);
  find("#importance p").textContent = rows.length
    ? "The share of the variance of log time that each explains, among the valid trials." + together.join("")
    : "Too few valid trials with different times to tell.";
  find("#importance dl").replaceChildren(...rows.flatMap(([name, share]) => {
    const bar = element("div", { className: "bar", style: `width: calc((100% - 50px) * ${share / largest})` });
    return [element("dt", {}, name), element("dd", {}, bar, `${(100 * share).toFixed(1)}%`)];
  }));
}
