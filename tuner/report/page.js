// Draws the chosen study. A chart is a function from a study to its note and, if there is one, its figure.
"use strict";

const { studies, comparisons } = JSON.parse(document.getElementById("numbers").textContent);
const [studySelect, xSelect, ySelect] = ["study", "heat-x", "heat-y"].map((id) => document.getElementById(id));

const BLUE = "#2f6db3", GREEN = "#17694a", GREY = "#8a96a3", RED = "#c0503f", INK = "#1c2530";
const MARK_COLOURS = { winner: GREEN, default: "#566270", baseline: "#c77700" };
const FAST_TO_SLOW = [[0, "#5cc49a"], [0.25, "#c5e8b7"], [0.5, "#fdf0b8"], [0.75, "#f9bd85"], [1, "#e8806f"]];
const MAX_POINTS = 2000, MAX_CELLS = 60, MAX_LABELLED_CELLS = 150, BINS = 50;
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "resetScale2d"]] };

// Plotly reads labels as HTML, so users' text goes through this, and never into a template.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text, limit) => plain(text.length > limit ? `${text.slice(0, limit - 1)}…` : text);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const rounded = (number, digits = 3) => String(Number(number.toPrecision(digits)));
const counted = (number) => number.toLocaleString("en");
const NOTHING_VALID = { note: "No configuration is valid." };

/** The study's times in the unit that suits its fastest. */
function timesOf(study) {
  const [scale, unit] = least(study.times_ms.filter(Boolean)) < 1 ? [1e3, "µs"] : [1, "ms"];
  const times = study.times_ms.map((time) => time && time * scale);
  return {
    times,
    valid: range(times.length).filter((trial) => times[trial]),
    marks: Object.entries(study.marks_ms).filter(([, time]) => time).map(([name, time]) => [name, time * scale]),
    title: `${study.replayed ? "replayed time" : "time"} (${unit})`,
    show: (time) => `${rounded(time, 4)} ${unit}${study.replayed ? " (replayed)" : ""}`,
  };
}

const describe = (study, trial) =>
  study.parameters.map((p) => short(`${p.name}=${p.values[p.indices[trial]]}`, 80)).join("<br>");

/** Positions stand in for the labels, which plotly would otherwise take for numbers or dates, or merge. */
function labelled(labels, limit = 20) {
  const stride = Math.max(Math.ceil(labels.length / limit), 1);
  const tickvals = range(labels.length).filter((index) => index % stride === 0);
  return { tickvals, ticktext: tickvals.map((index) => labels[index]), showgrid: false };
}

/** Round values between two positive ones, for an axis or a colour bar that is logarithmic. */
function logTicks(low, high) {
  if (high < 4 * low) return [...new Set(range(5).map((i) => Number(rounded(low * (high / low) ** (i / 4)))))];
  const first = Math.floor(Math.log10(low)), steps = high > 2000 * low ? [1] : [1, 2, 5];
  return range(Math.ceil(Math.log10(high)) - first + 1)
    .flatMap((decade) => steps.map((step) => Number(rounded(step * 10 ** (first + decade)))))
    .filter((tick) => tick >= low && tick <= high);
}

function logAxis(title, low, high) {
  const tickvals = logTicks(low, high);
  return { title: { text: title }, type: "log", tickvals, ticktext: tickvals.map(String) };
}

const line = (name, x, y, color, dash = "dash") =>
  ({ name, x, y, mode: "lines", line: { color, dash, width: 1.5 }, hoverinfo: "name" });

function convergence(study) {
  const { times, valid, marks, title, show } = timesOf(study);
  if (!valid.length) return NOTHING_VALID;
  const records = [];
  for (const trial of valid) if (!records.length || times[trial] < times[records.at(-1)]) records.push(trial);
  const stride = Math.ceil(valid.length / MAX_POINTS), fastest = times[records.at(-1)];
  const dots = valid.filter((_, index) => index % stride === 0);
  const points = (trials) => ({
    x: trials.map((trial) => trial + 1),
    y: trials.map((trial) => times[trial]),
    hovertext: trials.map((trial) => `<b>${show(times[trial])}</b><br>${describe(study, trial)}`),
    hoverinfo: "text",
  });
  const steps = points([...records, records.at(-1)]);
  steps.x[records.length] = times.length;
  const near = records.find((trial) => times[trial] <= 1.05 * fastest) + 1;
  const heights = [...valid.map((trial) => times[trial]), ...marks.map(([, time]) => time)];
  return {
    note: `Within 5% of the fastest after ${counted(near)} of ${counted(times.length)} trials.` +
      (stride > 1 ? ` One valid trial in ${stride} has a dot; the line follows them all.` : ""),
    data: [
      { ...points(dots), name: "trial", mode: "markers", marker: { color: BLUE, size: 5, opacity: 0.4 } },
      { ...steps, name: "fastest so far", mode: "lines", line: { color: GREEN, width: 2.5, shape: "hv" } },
      ...marks.map(([name, time]) => line(name, [1, times.length], [time, time], MARK_COLOURS[name])),
    ],
    layout: {
      showlegend: true,
      xaxis: { title: { text: "trial" }, dtick: times.length < 10 ? 1 : undefined },
      yaxis: logAxis(title, least(heights), most(heights)),
    },
  };
}

/** A parameter's cells: one a value, or one a run of neighbouring values where they are too many to see. */
function cellsOf(parameter) {
  if (!parameter) return { labels: [""], of: () => 0 };
  const { values, indices } = parameter, width = Math.ceil(values.length / MAX_CELLS);
  const labels = range(Math.ceil(values.length / width)).map((cell) => {
    const own = values.slice(cell * width, (cell + 1) * width);
    return short(own.length > 1 ? `${own[0]}–${own.at(-1)}` : own[0], 24);
  });
  return { labels, of: (trial) => Math.floor(indices[trial] / width) };
}

function heat(study) {
  const { times, valid, title, show } = timesOf(study);
  if (!valid.length) return NOTHING_VALID;
  const across = study.parameters[xSelect.selectedIndex];
  const up = ySelect.selectedIndex === xSelect.selectedIndex ? null : study.parameters[ySelect.selectedIndex];
  const x = cellsOf(across), y = cellsOf(up);
  const cells = y.labels.map(() => x.labels.map(() => ({ tried: 0, time: null })));
  times.forEach((time, trial) => {
    const cell = cells[y.of(trial)][x.of(trial)];
    cell.tried += 1;
    if (time && !(cell.time && cell.time <= time)) Object.assign(cell, { time, trial });
  });
  const each = (read) => cells.map((row) => row.map(read));
  const shown = cells.flat().map((cell) => cell.time).filter(Boolean), ticks = logTicks(least(shown), most(shown));
  const roomy = x.labels.length <= 12 && x.labels.length * y.labels.length <= MAX_LABELLED_CELLS;
  const failed = cells.flatMap((row, j) => row.flatMap((cell, i) => (cell.tried && !cell.time ? [[i, j]] : [])));
  const [i, j] = [x.of(study.winner), y.of(study.winner)];
  return {
    note: "The fastest trial of each cell. The winner is framed, × is all failed, blank is not tried.",
    data: [
      {
        type: "heatmap",
        z: each((cell) => cell.time && Math.log(cell.time)),
        zmin: Math.log(least(shown)),
        zmax: Math.log(Math.max(most(shown), 1.05 * least(shown))), // Or noise would span all the colours.
        text: each((cell) => (cell.time ? rounded(cell.time) : "")),
        texttemplate: roomy ? "%{text}" : "",
        textfont: { color: INK, size: 12 },
        hovertext: each((cell) =>
          cell.time ? `<b>${show(cell.time)}</b>, best of ${cell.tried}<br>${describe(study, cell.trial)}` : ""),
        hoverinfo: "text",
        hoverongaps: false,
        colorscale: FAST_TO_SLOW,
        colorbar: {
          title: { text: title, side: "right" }, thickness: 12, outlinewidth: 0,
          tickvals: ticks.map(Math.log), ticktext: ticks.map(String),
        },
        xgap: 1,
        ygap: 1,
      },
      {
        x: failed.map(([column]) => column), y: failed.map(([, row]) => row), mode: "markers",
        marker: { symbol: "x-thin", size: 7, line: { color: RED, width: 1.5 } }, hoverinfo: "skip",
      },
    ],
    layout: {
      xaxis: { ...labelled(x.labels), title: { text: short(across.name, 50) }, range: [-0.5, x.labels.length - 0.5] },
      yaxis: { ...labelled(y.labels), title: { text: short(up?.name ?? "", 36) }, range: [-0.5, y.labels.length - 0.5] },
      shapes: study.winner === null ? [] :
        [{ type: "rect", x0: i - 0.5, x1: i + 0.5, y0: j - 0.5, y1: j + 0.5, line: { color: INK, width: 2 } }],
    },
  };
}

function bars(labels, values, texts, color, xaxis) {
  return {
    data: [{
      type: "bar", orientation: "h", x: values, y: range(labels.length), text: texts, textposition: "outside",
      cliponaxis: false, marker: { color }, hoverinfo: "skip",
    }],
    layout: {
      height: 70 + 30 * labels.length,
      xaxis: { range: [0, 1.12 * most(values)], ...xaxis },
      yaxis: { ...labelled(labels, Infinity), autorange: "reversed", ticklabelstandoff: 6 },
    },
  };
}

function importance(study) {
  if (!study.importance.length) return { note: "Too few valid trials with different times to tell." };
  const shares = study.importance.map(([, share]) => share);
  const all = [...shares, Math.max(1 - shares.reduce((a, b) => a + b), 0)];
  const labels = [...study.importance.map(([name]) => short(name, 30)), "<i>interactions and noise</i>"];
  const texts = all.map((share) => `${(100 * share).toFixed(1)}%`);
  return {
    note: "The share of the variance of log time that each explains, among the valid trials.",
    ...bars(labels, all, texts, [...shares.map(() => BLUE), GREY], { tickformat: ".0%" }),
  };
}

function distribution(study) {
  const { times, valid, marks, title, show } = timesOf(study);
  if (!valid.length) return NOTHING_VALID;
  const sorted = valid.map((trial) => times[trial]).sort((a, b) => a - b);
  const low = sorted[0], high = Math.max(sorted.at(-1), 1.05 * low), step = Math.log(high / low) / BINS;
  const counts = range(BINS).map(() => 0), edges = range(BINS + 1).map((bin) => low * Math.exp(bin * step));
  for (const time of sorted) counts[Math.min(Math.floor(Math.log(time / low) / step), BINS - 1)] += 1;
  const near = sorted.filter((time) => time <= 1.05 * low).length, top = 1.05 * most(counts);
  const ends = [low, high, ...marks.map(([, time]) => time)];
  return {
    note: `${counted(near)} of ${counted(sorted.length)} valid trials are within 5% of the fastest; ` +
      `the median takes ${rounded(sorted[sorted.length >> 1] / low)}× as long.`,
    data: [
      {
        // A filled outline, since plotly's bars do not keep their width on a logarithmic axis.
        x: [low, ...edges], y: [0, ...counts, 0], mode: "lines", fill: "tozeroy", fillcolor: "#8fb2db",
        line: { shape: "hv", color: BLUE, width: 1 }, showlegend: false, hoverinfo: "text",
        hovertext: ["", ...counts.map((count, bin) => `${count} from ${show(edges[bin])}`), ""],
      },
      ...marks.map(([name, time]) => line(name, [time, time], [0, top], MARK_COLOURS[name])),
    ],
    layout: {
      showlegend: true,
      xaxis: logAxis(title, least(ends), most(ends)),
      yaxis: { title: { text: "trials" }, range: [0, top], dtick: top < 6 ? 1 : undefined },
    },
  };
}

function failures(study) {
  if (!study.failures.length) return { note: "No trial failed." };
  const counts = study.failures.map((cause) => cause.count);
  const labels = study.failures.map((cause) => short(`${cause.status}: ${cause.reason}`, 44));
  return {
    note: "Messages that differ only in their numbers count as one cause.",
    ...bars(labels, counts, counts.map(counted), RED, { dtick: most(counts) < 6 ? 1 : undefined }),
  };
}

function roofline(study) {
  const { note, peaks, intensity, tflops } = study.roofline;
  if (!peaks) return { note };
  const slope = peaks.gb_per_s / 1e3, rates = Object.values(tflops);
  const left = Math.min(intensity, peaks.fp32_tflops / slope) / 5;
  const right = Math.max(intensity, peaks.fp16_tensor_tflops / slope) * 5;
  const roof = (name, peak, color) =>
    line(`${name}: ${peak} TFLOP/s`, [left, peak / slope, right], [left * slope, peak, peak], color, "solid");
  return {
    note: `${note} The slope is ${counted(peaks.gb_per_s)} GB/s.`,
    data: [
      roof("FP32", peaks.fp32_tflops, GREY),
      roof("FP16 tensor", peaks.fp16_tensor_tflops, BLUE),
      ...Object.entries(tflops).map(([name, rate]) => ({
        name, x: [intensity], y: [rate], mode: "markers", hoverinfo: "text",
        hovertext: `${name}: ${rounded(rate)} TFLOP/s`,
        marker: { color: MARK_COLOURS[name], size: 11, symbol: name === "winner" ? "star" : "circle-open" },
      })),
    ],
    layout: {
      showlegend: true,
      xaxis: logAxis("FLOP/byte", left, right),
      yaxis: logAxis(`TFLOP/s${study.replayed ? " (replayed)" : ""}`,
        least([left * slope, ...rates]), 1.1 * most([peaks.fp16_tensor_tflops, ...rates])),
    },
  };
}

function across(study) {
  const found = comparisons.find((comparison) => comparison.studies.includes(studies.indexOf(study)));
  if (!found) return { note: "This needs two or more studies of the kernel, each with a valid configuration." };
  const { labels, parameters, rows, winners, cells, single_loss: loss } = found;
  const each = (read) => rows.map((row, j) => cells.map((column, i) => read(column[j], i, j)));
  const isRatio = (cell) => typeof cell === "number";
  const text = (cell) => (isRatio(cell) ? `${cell.toFixed(2)}×` : cell ?? "not tried");
  const heads = labels.map((parts) =>
    parts.filter(Boolean).map((part) => short(part, 96).replace(/([^&]{6,14}[ _])(?=.)/g, "$1<br>")).join("<br>"));
  return {
    note: "Each leading configuration's time over the study's fastest; winners are framed. " +
      (loss === null ? "No configuration is valid in every study. " :
        `The top row is the best single one: it loses ${(100 * loss).toFixed(1)}% on (geometric) average. `) +
      `A row is ${parameters.join(", ")}${rows.flat().includes(null) ? ", as far as it has them" : ""}.`,
    width: 300 + 130 * labels.length,
    data: [{
      type: "heatmap",
      z: each((cell) => (isRatio(cell) ? Math.log2(cell) : null)),
      zmin: 0, zmax: 1, colorscale: FAST_TO_SLOW, showscale: false, xgap: 2, ygap: 2,
      text: each(text), texttemplate: "%{text}", textfont: { color: INK, size: 12 },
      hovertext: each((cell, i, j) => [
        `<b>${text(cell)}</b> in ${short(studies[found.studies[i]].name, 80)}`,
        ...parameters.flatMap((name, k) => (rows[j][k] === null ? [] : short(`${name}=${rows[j][k]}`, 80))),
      ].join("<br>")),
      hoverinfo: "text",
    }],
    layout: {
      height: 100 + 25 * rows.length,
      xaxis: { ...labelled(heads, Infinity), side: "top", tickangle: 0 },
      yaxis: { ...labelled(rows.map((row) => short(row.filter((value) => value !== null).join(", "), 60)), Infinity), autorange: "reversed" },
      shapes: winners.map((j, i) =>
        ({ type: "rect", x0: i - 0.5, x1: i + 0.5, y0: j - 0.5, y1: j + 0.5, line: { color: INK, width: 1.5 } })),
    },
  };
}

const CHARTS = { convergence, heat, importance, distribution, failures, roofline, across };

function draw(id) {
  const { note, data, layout, width = 0 } = CHARTS[id](studies[studySelect.selectedIndex]);
  const chart = document.querySelector(`#${id} .chart`);
  document.querySelector(`#${id} > p`).textContent = note;
  Plotly.purge(chart);
  chart.hidden = !data;
  if (!data) return undefined;
  const { height = 300, xaxis, yaxis, ...rest } = layout;
  Object.assign(chart.style, { height: `${height}px`, minWidth: `${width}px` });
  const axis = { automargin: true, gridcolor: "#e9edf1", zeroline: false };
  return Plotly.newPlot(chart, data, {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { l: 20, r: 16, t: 10, b: 20 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: { align: "left" },
    showlegend: false,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...rest,
  }, CONFIG);
}

async function showStudy() {
  const position = studySelect.selectedIndex, { parameters, importance: shares } = studies[position];
  for (const part of document.querySelectorAll("[data-study]")) part.hidden = part.dataset.study !== `${position}`;
  // The heat map starts on the two parameters that matter most.
  const names = parameters.map((parameter) => parameter.name);
  const varied = parameters.filter((parameter) => parameter.values.length > 1).map((parameter) => parameter.name);
  const ranked = [...new Set([...shares.map(([name]) => name), ...varied, ...names])];
  [xSelect, ySelect].forEach((select, rank) => {
    select.replaceChildren(...names.map((name) => new Option(name)));
    select.selectedIndex = names.indexOf(ranked[rank] ?? ranked[0]);
    select.disabled = names.length < 2;
  });
  await Promise.all(Object.keys(CHARTS).map(draw));
  document.body.dataset.drawn = position;
}

studySelect.addEventListener("change", showStudy);
for (const select of [xSelect, ySelect]) select.addEventListener("change", () => draw("heat"));
showStudy();
