#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "nnapi/cases.h"

namespace ranvier::test {

/// Applies the rules of Android's CTS to the results of one case.
class Judge {
 public:
  explicit Judge(const Case& judged) : test(judged), passed_(judged.main.outputs.size()) {}

  /// Throws, saying where, unless a result for output `index` passes.
  void check(std::size_t index, const Dims& dims, const Bytes& actual);

  const Case& test;

 private:
  // A case runs dozens of times, and comparing bytes is much quicker than judging them again.
  std::vector<std::optional<std::pair<Dims, Bytes>>> passed_;
};

}  // namespace ranvier::test
