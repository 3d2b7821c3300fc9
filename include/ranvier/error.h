#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "ranvier/export.h"

namespace ranvier {

enum class ErrorKind : std::uint8_t {
  bad_model,    ///< The model is damaged or contradicts itself.
  bad_input,    ///< An input's count, type, shape or contents do not suit the model.
  bad_option,   ///< An option or an environment variable has a value that is not accepted.
  unsupported,  ///< The model is valid, but needs something that Ranvier lacks.
  io,           ///< A file could not be opened or read.
  limit,        ///< Memory, time or another resource ran out.
};

/// Every failure of the library. The message names the place, what was found and what is accepted.
class RANVIER_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace ranvier
