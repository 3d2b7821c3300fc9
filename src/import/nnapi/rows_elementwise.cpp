#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows elementwise_rows() { return {}; }

}  // namespace ranvier::nnapi
