#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "api/nnapi/boundary.h"
#include "import/nnapi/description.h"

namespace ranvier {
class Backend;
}  // namespace ranvier

namespace ranvier::nnapi {

class CompiledModel;

enum class Side : std::uint8_t { input, output };

/// A model's input or output. Throws if there is none of that index.
const Declaration& edge_operand(const Description& model, Side side, std::int64_t index);

/// Time-outs and timings are only defined for a compilation for exactly one named device.
void expect_one_device(bool has_one_device);

}  // namespace ranvier::nnapi

struct ANeuralNetworksCompilation {
  void expect_open() const;
  /// Throws unless `finish` succeeded.
  void expect_compiled() const;
  [[nodiscard]] bool has_one_device() const { return backends.size() == 1; }

  std::shared_ptr<const ranvier::nnapi::Description> model;
  std::vector<const ranvier::Backend*> backends{};  ///< Empty unless the client named devices.
  std::uint64_t timeout = 0;
  bool is_finished = false;
  std::shared_ptr<ranvier::nnapi::CompiledModel> compiled{};
};

/// Every execution reuses its compilation's plans and memory, which leaves a burst only its rules.
struct ANeuralNetworksBurst {
  const ranvier::nnapi::CompiledModel* compiled;
  std::atomic<bool> is_in_use = false;
};
