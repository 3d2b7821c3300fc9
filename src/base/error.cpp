#include "base/error.h"

namespace ranvier {

void throw_error(ErrorKind kind, const std::string& message) { throw Error(kind, message); }

}  // namespace ranvier
