#include <algorithm>
#include <array>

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

std::string kernel_totals(const ProfileReport& report) {
  struct Total {
    std::string kernel;
    std::size_t steps = 0;
    double ms = 0;
  };
  std::vector<Total> totals;
  for (const auto& [step, share] : report.steps) {
    auto total = std::ranges::find(totals, step.kernel, &Total::kernel);
    if (total == totals.end()) total = totals.insert(total, {step.kernel});
    ++total->steps;
    total->ms += step.seconds * 1000;
  }
  std::ranges::stable_sort(totals, std::greater{}, &Total::ms);
  std::vector<Row> rows{{"ms", "of run", "steps", "kernel"}};
  for (const Total& total : totals) {
    rows.push_back({text("{:.4f}", total.ms), percent(total.ms, report.total_ms),
                    text("{}", total.steps), total.kernel});
  }
  return table(">>><", rows);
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
  return lines +
         text("first run: {} on {}\n", milliseconds(report.run_ms), describe(report.settings));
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
  return text("{}\n{}inputs\n{}outputs\n{}operators\n{}", printable(report.model),
              table("<<", {{"format", summary.format},
                           {"file", size(summary.file_bytes)},
                           {"weights", size(summary.weight_bytes)},
                           {"multiply-adds", work}}),
              tensor_table(report.inputs), tensor_table(report.outputs), table("><", operators));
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

std::string as_text(const ProfileReport& report) {
  std::vector<Row> rows{{"ms", "of run", "of limit", "kernel", "output", "node"}};
  for (const auto& [step, share] : report.steps) {
    const double ms = step.seconds * 1000;
    rows.push_back({text("{:.4f}", ms), percent(ms, report.total_ms), percent(share), step.kernel,
                    step.output, step.node + (step.reason.empty() ? "" : ": " + step.reason)});
  }
  const CoreLimits& limits = report.limits;
  return text(
      "steps\n{}kernels\n{}total: {} on {}, from the medians of {}\n"
      "one core's limit each second: {} float32 or {} 8-bit multiply-adds, {} bytes\n",
      table(">>><<<", rows), kernel_totals(report), milliseconds(report.total_ms),
      describe(report.settings), counted(report.runs, "run"),
      quantity(limits.float_multiply_adds_per_second),
      quantity(limits.integer_multiply_adds_per_second), quantity(limits.bytes_per_second));
}

}  // namespace ranvier::cli
