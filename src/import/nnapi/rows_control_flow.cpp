#include "import/nnapi/operation_table.h"

namespace ranvier::nnapi {

OperationRows control_flow_rows() { return {}; }

}  // namespace ranvier::nnapi
