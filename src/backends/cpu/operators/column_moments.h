#pragma once

#include "backends/cpu/cpu_operator.h"
#include "backends/cpu/kernel_catalog.h"
#include "backends/cpu/kernels/normalize.h"
#include "ops/lines.h"

namespace ranvier::cpu {

/// A scale or a bias in a plan.
struct PlannedParameter {
  Slot slot;
  bool varies = false;

  [[nodiscard]] FloatLines::Parameter at(const StepContext& context, std::size_t column) const {
    return {context.at<float>(slot) + (varies ? column : 0), varies};
  }
};

/// A normalisation by the moments of columns, such as the channels of an image.
struct ColumnMoments {
  ops::Lines lines;
  float epsilon;
  std::size_t group;  ///< Of neighbouring columns that share their moments.
  PlannedParameter scale;
  PlannedParameter bias;
  Slot x;
  Slot y;
};

/// Long columns would leave the cache between the passes over each. So this takes the moments of a
/// stretch of rows at a time, joins them, and then rescales the rows: all in the order of memory,
/// and with each thread on its own rows. False, with nothing planned, for short columns that are in
/// no groups.
bool try_plan_by_stretches(PlanBuilder& builder, const KernelCatalog& kernels,
                           const ColumnMoments& norm);

}  // namespace ranvier::cpu
