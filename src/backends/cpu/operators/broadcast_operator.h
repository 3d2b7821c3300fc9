#pragma once

#include <functional>
#include <string_view>

#include "backends/cpu/kernels/binary.h"
#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/lowering.h"

namespace ranvier::cpu {

/// An elementwise operator whose inputs broadcast to its output.
class BroadcastOperator : public CpuOperator {
 public:
  BroadcastOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), copier_(lowering.kernels.best<CopyKernel>()) {}

 protected:
  /// Adds a step that walks the inputs, and has `run` make the output a block of rows at a time, in
  /// place where it can. An element takes about `cycles`.
  void add_broadcast_step(PlanBuilder& builder, std::string_view kernel, double cycles,
                          std::function<void(const BroadcastRows&)> run) const;

 private:
  const CopyKernel& copier_;
};

}  // namespace ranvier::cpu
