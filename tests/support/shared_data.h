#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace ranvier::test {

std::filesystem::path source_dir();
/// The test data: ../shared beside the source tree, or else $RANVIER_SHARED.
std::filesystem::path shared_dir();
/// Without the data this is false, and under CI=true it also fails the test.
bool has_shared_data();

}  // namespace ranvier::test

#define RANVIER_NEEDS_SHARED_DATA()        \
  if (!::ranvier::test::has_shared_data()) \
  GTEST_SKIP() << "no test data at " << ::ranvier::test::shared_dir()
