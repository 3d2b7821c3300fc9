#pragma once

#include <optional>
#include <string>

namespace ranvier {

/// How to compile a model. What is left unset comes from the environment, then from the default.
struct Options {
  /// "cpu" (the default) or "reference". Environment: RANVIER_BACKEND.
  std::optional<std::string> backend{};
  /// The most threads that a run uses. The default is one for each CPU that the process may use.
  /// Environment: RANVIER_THREADS.
  std::optional<int> threads{};
  /// Round integers as TensorFlow Lite 2.19's reference kernels do. Environment: RANVIER_EXACT=1.
  std::optional<bool> exact{};
  /// A cap on the instruction set, such as "generic" or "avx2". Environment: RANVIER_ISA.
  std::optional<std::string> isa{};
};

/// What `Options`, the environment and the machine came to.
struct Settings {
  std::string backend;
  int threads = 1;
  bool exact = false;
  std::string isa;  ///< The best instruction set that the kernels may use.
};

}  // namespace ranvier
