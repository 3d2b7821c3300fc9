#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows hashing_rows() { return {}; }

}  // namespace ranvier::nnapi
