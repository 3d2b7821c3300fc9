#pragma once

#include <new>
#include <string>

#include "base/error.h"

namespace ranvier {

/// Runs the body of a public function. Every failure leaves as an `Error` that names the model.
template <class Action>
decltype(auto) guarded(const std::string& model_name, const Action& action) {
  try {
    return with_context(model_name, action);
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::limit, "{}: out of memory", model_name);
  }
}

}  // namespace ranvier
