#pragma once

#include <cstddef>

#include "nnapi/cases.h"

namespace ranvier::test {

/// Throws, saying where, unless a result for output `index` meets the rules of Android's CTS.
void judge_output(const Case& test, std::size_t index, const Dims& dims, const Bytes& actual);

}  // namespace ranvier::test
