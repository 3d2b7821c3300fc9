#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows reduction_rows() { return {}; }

}  // namespace ranvier::nnapi
