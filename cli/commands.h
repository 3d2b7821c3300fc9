#pragma once

// Each command makes a report, which is then put as text or as JSON.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "arguments.h"
#include "ranvier/model.h"
#include "ranvier/profile.h"

namespace ranvier::cli {

struct RankedClass {
  std::size_t row = 0;  ///< Of a batch, or of a sequence of frames.
  std::size_t index = 0;
  std::string label;
  double score = 0;
};

/// Of an output's real values, NaNs apart.
struct Statistics {
  double min = 0;
  double max = 0;
  double mean = 0;
  std::size_t argmax = 0;
};

struct OutputReport {
  std::string name;
  DataType type = DataType::float32;
  Shape shape;
  std::optional<Statistics> statistics{};  ///< Absent if there is no number to describe.
  std::size_t nan_count = 0;
  std::vector<double> first_values{};
  std::vector<RankedClass> top{};  ///< Empty without labels.
  std::optional<std::string> file{};
};

struct RunReport {
  std::string model;
  Settings settings;
  double run_ms = 0;
  std::vector<OutputReport> outputs{};
};

struct InfoReport {
  std::string model;
  ModelSummary summary;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

struct BenchReport {
  std::string model;
  Settings settings;
  std::size_t runs = 0;
  double load_ms = 0;          ///< Opening and compiling the model.
  double first_result_ms = 0;  ///< That, and the first run.
  double min_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double peak_rss_mib = 0;
};

struct ProfiledStep {
  StepProfile step;
  double share_of_limit = 0;
};

struct ProfileReport {
  std::string model;
  Settings settings;
  CoreLimits limits;
  std::size_t runs = 0;
  double total_ms = 0;
  std::vector<ProfiledStep> steps{};
};

RunReport run(const Arguments& arguments);
InfoReport info(const Arguments& arguments);
BenchReport bench(const Arguments& arguments);
ProfileReport profile(const Arguments& arguments);

std::string as_text(const RunReport& report);
std::string as_text(const InfoReport& report);
std::string as_text(const BenchReport& report);
std::string as_text(const ProfileReport& report);

std::string as_json(const RunReport& report);
std::string as_json(const InfoReport& report);
std::string as_json(const BenchReport& report);
std::string as_json(const ProfileReport& report);

}  // namespace ranvier::cli
