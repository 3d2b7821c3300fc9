#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows movement_rows() { return {}; }

}  // namespace ranvier::nnapi
