#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "commands.h"
#include "table.h"
#include "text.h"

namespace ranvier::cli {
namespace {

std::string describe(const Settings& settings) {
  return text("{} ({}, {}{})", settings.backend, settings.isa, counted(settings.threads, "thread"),
              settings.exact ? ", exact" : "");
}

// At least three significant digits, and never an exponent.
std::string figure(double value) {
  const int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : value >= 0.1 ? 3 : 4;
  return text("{:.{}f}", value, decimals);
}

std::string milliseconds(double value) { return figure(value) + " ms"; }

std::string scaled(double value, double base, const std::array<std::string_view, 4>& units) {
  std::size_t unit = 0;
  for (; value >= base && unit + 1 < units.size(); ++unit) value /= base;
  return text("{}{}", unit == 0 ? text("{}", value) : figure(value), units[unit]);
}

std::string quantity(double value) { return scaled(value, 1000, {"", " k", " M", " G"}); }

std::string size(std::size_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {" bytes", " KiB", " MiB", " GiB"});
}

std::string percent(double part, double whole = 1) {
  return text("{:.1f}%", whole > 0 ? 100 * part / whole : 0.0);
}

template <class Number>
std::string listed(const std::vector<Number>& numbers, std::string_view separator) {
  std::string list;
  for (const double number : numbers) {
    list += text("{}{:.6g}", list.empty() ? "" : separator, number);
  }
  return list;
}

std::string top_classes(const std::vector<RankedClass>& top) {
  std::vector<Row> rows;
  rows.reserve(top.size());
  for (const RankedClass& entry : top) {
    rows.push_back({top.back().row == 0 ? "" : text("row {}", entry.row),
                    text("{:.4f}", entry.score), text("{}", entry.index), entry.label});
  }
  return table("<>><", rows);
}

std::string summary(const OutputReport& output) {
  if (output.first_values.empty()) return "  empty\n";
  if (static_cast<std::size_t>(output.shape.elements()) == output.first_values.size()) {
    return text("  {}\n", listed(output.first_values, " "));
  }
  std::string lines = text("  {} ...\n", listed(output.first_values, " "));
  if (const auto& numbers = output.statistics) {
    lines += text("  min {:.6g}, mean {:.6g}, max {:.6g} at index {}\n", numbers->min,
                  numbers->mean, numbers->max, numbers->argmax);
  }
  if (output.nan_count > 0) lines += text("  {}\n", counted(output.nan_count, "NaN"));
  return lines;
}

std::string drawn_classes(const DrawingReport& drawing) {
  std::vector<Row> rows;
  for (const DrawnClass& drawn : drawing.classes) {
    const auto [left, top, right, bottom] = drawn.box;
    rows.push_back(
        {drawing.is_mask ? percent(drawn.score) : text("{:.4f}", drawn.score),
         text("{}", drawn.index), drawn.label,
         drawing.is_mask ? "" : text("from ({}, {}) to ({}, {})", left, top, right, bottom)});
  }
  return text("{} drawn in {}\n{}", drawing.is_mask ? "a mask" : counted(rows.size(), "detection"),
              printable(drawing.file), table(">><<", rows));
}

std::string tensor_table(std::span<const TensorInfo> tensors) {
  std::vector<Row> rows;
  for (const TensorInfo& tensor : tensors) {
    Row row{text("{}", rows.size()), tensor.name,
            to_string(tensor.type) + (tensor.shape ? to_string(*tensor.shape) : " of any shape")};
    const Quantization& quantization = tensor.quantization;
    if (quantization.scales.size() == 1) {
      row.push_back(
          text("scale {:.6g}, zero point {}", quantization.scales[0], quantization.zero_points[0]));
    } else if (!quantization.scales.empty()) {
      row.push_back(text("a scale for each index of axis {}", quantization.axis));
    }
    if (const auto& pixels = tensor.normalization) {
      row.push_back(
          text("mean {}, std {}", listed(pixels->mean, ","), listed(pixels->stddev, ",")));
    }
    if (!tensor.label_text.empty()) row.emplace_back("has labels");
    rows.push_back(std::move(row));
  }
  return table("><<<<<", rows);
}

// The kernels of a chain get a line each, since together they would widen the column for all rows.
void add_with_kernels(std::vector<Row>& rows, Row row, std::size_t column) {
  const std::string kernels = row[column];
  for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = kernels.find(" + ", begin);
    row[column] = kernels.substr(begin, end - begin);
    rows.push_back(std::exchange(row, Row(column + 1)));
  }
}

std::string kernel_totals(std::span<const StepProfile> steps, double total_ms) {
  struct Total {
    std::string kernel;
    std::size_t steps = 0;
    double ms = 0;
  };
  std::vector<Total> totals;
  for (const StepProfile& step : steps) {
    auto total = std::ranges::find(totals, step.kernel, &Total::kernel);
    if (total == totals.end()) total = totals.insert(total, {step.kernel});
    ++total->steps;
    total->ms += step.seconds * 1000;
  }
  std::ranges::stable_sort(totals, std::greater{}, &Total::ms);
  std::vector<Row> rows{{"ms", "of run", "steps", "kernel"}};
  for (const Total& total : totals) {
    add_with_kernels(rows,
                     {text("{:.4f}", total.ms), percent(total.ms, total_ms),
                      text("{}", total.steps), total.kernel},
                     3);
  }
  return table(">>><", rows);
}

std::string joined(const std::vector<std::string>& words, std::string_view separator) {
  std::string list;
  for (const std::string& word : words) list += text("{}{}", list.empty() ? "" : separator, word);
  return list;
}

// Names grow long in nested subgraphs, so an indent stands for the node that holds each.
std::vector<std::string> indented_names(std::span<const NodeReport> nodes) {
  std::vector<std::string> names;
  std::vector<std::string_view> owners;
  for (const NodeReport& node : nodes) {
    while (!owners.empty() && !node.name.starts_with(owners.back())) owners.pop_back();
    const std::size_t known = owners.empty() ? 0 : owners.back().size();
    names.push_back(std::string(owners.size(), ' ') + node.name.substr(known));
    if (node.fate == Fate::control_flow) owners.emplace_back(node.name);
  }
  return names;
}

std::string describe(const Departure& departure) {
  std::vector<Row> rows{{"on", departure.backend}, {"kernel", joined(departure.kernels, ", ")}};
  if (departure.wrong_elements > 0) {
    rows.push_back({"wrong", text("{} of the {} elements of {}", departure.wrong_elements,
                                  departure.elements, departure.output)});
    rows.push_back({"worst", text("element {} is {:.9g}, not {:.9g}", departure.index,
                                  departure.value, departure.expected)});
    rows.push_back(
        {"off by", text("{:.3g}, where {:.3g} is allowed",
                        std::abs(departure.value - departure.expected), departure.allowed)});
  }
  if (!departure.note.empty()) rows.push_back({"note", departure.note});
  return text("{} departs from the reference\n{}", printable(joined(departure.nodes, " + ")),
              table("<<", rows));
}

}  // namespace

std::string as_text(const RunReport& report) {
  std::string lines;
  for (std::size_t index = 0; index < report.outputs.size(); ++index) {
    const OutputReport& output = report.outputs[index];
    lines +=
        text("output {} '{}' {}{}{}\n", index, printable(output.name), to_string(output.type),
             to_string(output.shape), output.file ? ", written to " + printable(*output.file) : "");
    lines += output.top.empty() ? summary(output) : top_classes(output.top);
  }
  if (report.drawing) lines += drawn_classes(*report.drawing);
  for (const auto& [input, output] : report.stream.value_or(StreamReport{}).state) {
    lines += text("state: output '{}' feeds input '{}'\n", printable(output), printable(input));
  }
  return lines + text("{}: {} on {}\n",
                      report.stream ? counted(report.stream->frames, "frame") : "first run",
                      milliseconds(report.run_ms), describe(report.settings));
}

std::string as_text(const InfoReport& report) {
  const ModelSummary& summary = report.summary;
  std::vector<Row> operators;
  operators.reserve(summary.operators.size());
  for (const auto& [name, count] : summary.operators)
    operators.push_back({text("{}", count), name});
  const std::string work = summary.multiply_adds
                               ? quantity(static_cast<double>(*summary.multiply_adds))
                               : "depend on the inputs";
  std::vector<Row> keys;
  keys.reserve(report.signatures.size());
  for (const std::string& key : report.signatures) keys.push_back({key});
  return text("{}\n{}inputs\n{}outputs\n{}{}operators\n{}", printable(report.model),
              table("<<", {{"format", summary.format},
                           {"file", size(summary.file_bytes)},
                           {"weights", size(summary.weight_bytes)},
                           {"multiply-adds", work}}),
              tensor_table(report.inputs), tensor_table(report.outputs),
              keys.empty() ? "" : "signatures\n" + table("<", keys), table("><", operators));
}

std::string as_text(const BenchReport& report) {
  return text("{} on {}, {}\n", printable(report.model), describe(report.settings),
              counted(report.runs, "run")) +
         table("<>", {{"load", milliseconds(report.load_ms)},
                      {"first result", milliseconds(report.first_result_ms)},
                      {"min", milliseconds(report.min_ms)},
                      {"median", milliseconds(report.median_ms)},
                      {"99th percentile", milliseconds(report.p99_ms)},
                      {"peak memory", figure(report.peak_rss_mib) + " MiB"}});
}

std::string as_text(const ModelProfile& report) {
  const Settings& settings = report.explanation.settings;
  const std::vector<StepProfile>& steps = report.explanation.steps;
  double total_ms = 0;
  for (const StepProfile& step : steps) total_ms += step.seconds * 1000;
  std::vector<Row> rows{{"ms", "of run", "of limit", "kernel", "output", "node"}};
  for (const StepProfile& step : steps) {
    const double ms = step.seconds * 1000;
    const double share = share_of_limit(step, report.limits) / settings.threads;
    add_with_kernels(rows,
                     {text("{:.4f}", ms), percent(ms, total_ms),
                      step.backend == "opencl" ? step.backend : percent(share), step.kernel,
                      step.output, step.node + (step.reason.empty() ? "" : ": " + step.reason)},
                     3);
  }
  const CoreLimits& limits = report.limits;
  return text(
      "steps\n{}kernels\n{}total: {} on {}, from the medians of {}\n"
      "one core's limit each second: {} float32 or {} 8-bit multiply-adds, {} bytes\n",
      table(">>><<<", rows), kernel_totals(steps, total_ms), milliseconds(total_ms),
      describe(settings), counted(report.runs, "run"),
      quantity(limits.float_multiply_adds_per_second),
      quantity(limits.integer_multiply_adds_per_second), quantity(limits.bytes_per_second));
}

std::string as_text(const Explanation& report) {
  const std::vector<std::string> names = indented_names(report.nodes);
  std::vector<Row> rows{{"back end", "kernel", "node"}};
  std::size_t declined = 0;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const NodeReport& node = report.nodes[index];
    const bool runs = node.fate == Fate::runs;
    std::string name = names[index];
    if (node.fused_into) name += ", into " + names[*node.fused_into];
    if (runs && !node.reason.empty()) name += ": " + node.reason;
    add_with_kernels(
        rows,
        {node.backend, runs ? node.kernels.front() : text("({})", to_string(node.fate)), name}, 1);
    for (std::size_t kernel = 1; runs && kernel < node.kernels.size(); ++kernel) {
      add_with_kernels(rows, {"", node.kernels[kernel]}, 1);
    }
    for (const Fallback& fallback : node.declined) {
      rows.push_back({"", "", text("  declined by {}: {}", fallback.declined_by, fallback.reason)});
    }
    if (!node.declined.empty()) ++declined;
  }
  std::map<std::string, std::size_t> steps;
  for (const StepProfile& step : report.steps) ++steps[step.backend];
  std::vector<std::string> shares;
  shares.reserve(steps.size());
  for (const auto& [backend, count] : steps) shares.push_back(text("{} on {}", count, backend));

  std::vector<Row> totals{{"nodes", text("{}", report.nodes.size())},
                          {"fallbacks", text("{}", declined)},
                          {"partitions", text("{}", report.partitions)},
                          {"steps", steps.empty() ? "0" : joined(shares, ", ")},
                          {"arena", size(report.arena_bytes)}};
  if (report.device_bytes > 0) totals.push_back({"on the device", size(report.device_bytes)});
  return text("{} on {}\n{}in all\n{}", printable(report.model), describe(report.settings),
              table("<<<", rows), table("<<", totals));
}

std::string as_text(const Verification& report) {
  std::string lines = text("{} on {}\n", printable(report.model), describe(report.settings));
  if (report.departure) {
    lines += describe(*report.departure);
  } else {
    lines += text("{} checked, and none departs from the reference\n",
                  counted(report.checked_nodes, "node"));
  }
  for (const std::string& node : report.skipped_nodes) {
    lines += text("{} is random, and was not checked\n", printable(node));
  }
  std::vector<Row> rows{{"output", "largest difference", "largest value"}};
  for (const OutputDifference& output : report.outputs) {
    rows.push_back({output.name, text("{:.3g}", output.largest_difference),
                    text("{:.3g}", output.largest_magnitude)});
  }
  return lines + "the whole model against the reference\n" + table("<>>", rows);
}

std::string as_text(const DeviceList& report) {
  std::vector<Row> rows{{"back end", "device", "kind", "units", "memory", "name", "driver"}};
  for (const Device& device : report.devices) {
    rows.push_back({device.backend, text("{}", device.number), device.kind,
                    text("{}", device.compute_units), size(device.memory_bytes), device.name,
                    device.driver});
  }
  const std::string& reason = report.why_no_opencl;
  return table("<><>><<", rows) +
         (reason.empty() ? "" : text("there is no OpenCL device: {}\n", printable(reason)));
}

}  // namespace ranvier::cli
