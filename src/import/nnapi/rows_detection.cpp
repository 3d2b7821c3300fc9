#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows detection_rows() { return {}; }

}  // namespace ranvier::nnapi
